#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "io/os/file.h"
#include "io/store/s3/bucket.h"

// An object appears whole or not at all. A large one goes in parts, several at once, and an error aborts its upload.
namespace togguf::io::s3 {

inline constexpr size_t kPartsAtOnce = 8;

struct UploadOptions {
  uint64_t least_part_bytes = 16 << 20;
  std::atomic<uint64_t>* sent_bytes = nullptr;  // grows with each part
};

// Within S3's 10,000 parts.
uint64_t part_size_for(uint64_t object_bytes, uint64_t least_part_bytes);

// The server checks each part against its SHA-256. `metadata` must tell this content from any other under that key.
void upload_file(const Bucket& bucket, const std::string& key, const File& file, const Fields& metadata,
                 const UploadOptions& options = {});

// Within the server, with the metadata. `from` is as head() gave it. Throws "source-changed" or "not-found" if it is
// no longer that.
void copy_object(const Bucket& bucket, const Object& from, const std::string& key,
                 uint64_t least_part_bytes = 128 << 20);

// Removes it, unless it has been replaced since head() gave it.
void remove_unless_replaced(const Bucket& bucket, const Object& object);

// Their parts are billed until then. False if the bucket does not allow it.
bool abort_uploads_of(const Bucket& bucket, const std::string& key);

// Begins an upload and aborts it, which changes nothing, and throws where the key cannot be written.
void require_writable(const Bucket& bucket, const std::string& key);

}  // namespace togguf::io::s3
