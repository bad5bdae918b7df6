#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace togguf::io {

// `source` itself if it exists, else the snapshot of "org/name" or "org/name@revision" in the local Hugging Face cache.
// A repository's folder in a cache stands for its snapshot too. A partial snapshot is refused with the names of all
// that it lacks. An hf:// or s3:// path stays as it is, once its server has shown that it leads somewhere.
Path locate_source(const Path& source);

// "org/name" if `folder` is a snapshot in a Hugging Face cache, or the top of a repository on the Hub.
std::optional<std::string> repository_of(const Path& folder);

// As huggingface_hub finds them.
Path hub_cache_root();
Path hub_token_path();

// "org/name", or a bare name as in "gpt2".
bool is_repository_id(std::string_view id);

// In the cache's folder for one repository. The second refuses a checkpoint that is only partly there.
Path snapshot_of(const Path& repository, const std::string& revision);
Path whole_snapshot_of(const Path& repository, const std::string& revision, const std::string& id);

}  // namespace togguf::io
