#include "io/store/hub/hub_blob.h"

#include <map>
#include <mutex>
#include <utility>

#include "io/store/http/retry.h"
#include "io/store/http/url.h"

namespace togguf::io::hub {
namespace {

// From then on each range is resolved by itself.
constexpr unsigned kMostUselessLinks = 3;

class HubBlob final : public Blob {
 public:
  HubBlob(std::shared_ptr<Pinned> repository, const std::string& name, const Resolved& resolved)
      : Blob(repository->client.location().url_of(name), resolved.size.value_or(0), repository->commit + "/" + name),
        repository_(std::move(repository)),
        name_(name),
        etag_(resolved.etag),
        link_(resolved.link) {}

 private:
  void get(const std::string& range, const BodyReader& on_body) const override {
    const Client& client = repository_->client;
    const std::string own_url = client.resolve_url(repository_->commit, name_);
    const std::string link = repository_->useless_links < kMostUselessLinks ? current_link() : own_url;
    if (link != own_url) {
      const bool has_served = get_from(link, range, on_body).first.ok();
      note_outcome(link, has_served);
      if (has_served) return;
    }
    const auto [response, last_url] = get_from(own_url, range, on_body);
    if (response.ok()) return;
    if (response.status == 416 || response.header("x-error-code") == "EntryNotFound") throw changed();
    if (client.is_own(last_url)) client.refuse(url(), response);
    throw http::PassingFault(http::kServerError, url(),
                             fmt::format("{} answers {} to a fresh link", origin_of(last_url), response.status));
  }

  std::pair<http::Response, std::string> get_from(const std::string& link, const std::string& range,
                                                  const BodyReader& on_body) const {
    http::Request request = {.url = link, .headers = {{"Range", range}}};
    bool is_checked = false;
    request.on_body = [&](const http::Response& head, std::string_view bytes) {
      if (!std::exchange(is_checked, true)) require_same_bytes(head, request.url);
      return on_body(head, bytes);
    };
    http::Response response = repository_->client.follow(url(), request, [this](const http::Response& redirect) {
      require_pinned(redirect.header("x-repo-commit").value_or(""),
                     bare_etag(redirect.header("x-linked-etag").value_or("")));
      return false;
    });
    return {std::move(response), request.url};
  }

  // A commit cannot change, but a mirror may serve its newest under any name.
  void require_pinned(const std::string& commit, const std::string& etag) const {
    if ((!commit.empty() && commit != repository_->commit) || (!etag.empty() && !etag_.empty() && etag != etag_)) {
      throw changed();
    }
  }

  // Each host has ETags of its own.
  void require_same_bytes(const http::Response& head, const std::string& from) const {
    require_pinned(head.header("x-repo-commit").value_or(""), "");
    const std::optional<std::string> etag = head.header("etag");
    if (!etag) return;
    const std::lock_guard lock(mutex_);
    if (head.status != 206 && head.header("content-length") != std::to_string(size())) {
      const auto known = etag_of_host_.find(origin_of(from));
      if (bare_etag(*etag) == (known == etag_of_host_.end() ? etag_ : known->second)) return;
      throw http::PassingFault(http::kServerError, url(), "the server answers with something other than this file");
    }
    if (etag_of_host_.emplace(origin_of(from), bare_etag(*etag)).first->second != bare_etag(*etag)) throw changed();
  }

  // Other readers wait for the one that resolves.
  std::string current_link() const {
    const std::lock_guard resolving(resolving_);
    if (const std::lock_guard lock(mutex_); !link_.empty()) return link_;
    const Resolved resolved = repository_->client.resolve_once(repository_->commit, name_);
    require_pinned(resolved.commit, resolved.etag);
    if (resolved.size != size()) throw changed();
    const std::lock_guard lock(mutex_);
    link_has_served_ = false;
    return link_ = resolved.link;
  }

  void note_outcome(const std::string& link, bool has_served) const {
    const std::lock_guard lock(mutex_);
    if (link != link_) return;
    if (has_served) {
      link_has_served_ = true;
      repository_->useless_links = 0;
      return;
    }
    link_.clear();
    if (!link_has_served_) ++repository_->useless_links;
  }

  static std::string origin_of(const std::string& link) {
    return http::Url::parse(link).value_or(http::Url()).origin();
  }

  const std::shared_ptr<Pinned> repository_;
  const std::string name_;
  const std::string etag_;
  mutable std::mutex resolving_;
  mutable std::mutex mutex_;  // guards the rest
  mutable std::string link_;
  mutable bool link_has_served_ = false;
  mutable std::map<std::string, std::string> etag_of_host_;
};

}  // namespace

std::shared_ptr<const Blob> make_blob(std::shared_ptr<Pinned> repository, const std::string& name,
                                      const Resolved& resolved) {
  return std::make_shared<const HubBlob>(std::move(repository), name, resolved);
}

}  // namespace togguf::io::hub
