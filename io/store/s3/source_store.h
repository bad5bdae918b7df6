#pragma once

#include <memory>
#include <string>

#include "io/store/remote/store.h"

namespace togguf::io::s3 {

// Listing a folder pins every object in it by its ETag.
std::shared_ptr<Store> open_source_store(const std::string& bucket);

}  // namespace togguf::io::s3
