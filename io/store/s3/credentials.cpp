#include "io/store/s3/credentials.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/json.h"
#include "base/stopwatch.h"
#include "io/os/program.h"

namespace togguf::io::s3 {
namespace {

constexpr Code kBadCredentials = {"bad-credentials"};

// RFC 3339
std::optional<std::time_t> parse_expiry(const std::string& text) {
  std::tm parts = {};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  rest += std::string_view(rest).substr(0, std::string_view(rest).find_first_not_of(".0123456789")).size();
  std::tm zone = {};
  if (*rest != '\0' && strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  return timegm(&parts) - zone.tm_gmtoff;
}

// No error repeats what the process printed.
Credentials credentials_from_process(const std::string& command, const std::string& origin) {
  constexpr double kMostSeconds = 120;
  const Stopwatch stopwatch;
  const auto check_time = [&] {
    if (stopwatch.seconds() > kMostSeconds) throw Error(kBadCredentials, "{} gave no answer in two minutes", origin);
  };
  const ProgramOutcome outcome =
      run_program({.arguments = split_command(command), .output = ProgramOutput::answer, .check_stop = check_time});
  if (!outcome.failure.empty()) throw Error(kBadCredentials, "{} {}", origin, outcome.failure);
  try {
    const Json answer = Json::parse(outcome.output, origin);
    Credentials credentials = {answer.get<std::string>("AccessKeyId"), answer.get<std::string>("SecretAccessKey"),
                               answer.get<std::string>("SessionToken", "")};
    if (answer.has("Expiration")) credentials.expiry = parse_expiry(answer.get<std::string>("Expiration"));
    if (answer.get<uint32_t>("Version") == 1 && answer.has("Expiration") == credentials.expiry.has_value()) {
      return credentials;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its message may quote the secret
  }
  throw Error(kBadCredentials,
              "{} must print JSON with Version 1, AccessKeyId, SecretAccessKey and, if any, an Expiration by RFC 3339",
              origin);
}

std::optional<Credentials> pair_of(const std::optional<std::string>& key_id, const std::optional<std::string>& secret,
                                   const std::optional<std::string>& token, std::string_view origin) {
  if (key_id && secret) return Credentials{*key_id, *secret, token.value_or("")};
  if (!key_id && !secret) return std::nullopt;
  throw Error(kBadCredentials, "there is {} in {}",
              key_id ? "an access key id without its secret" : "a secret access key without its id", origin);
}

std::pair<std::optional<Credentials>, std::string> find_credentials(const Profile& profile) {
  const std::string variables = "the AWS_* variables";
  if (auto found = pair_of(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                           variable("AWS_SESSION_TOKEN"), variables)) {
    return {found, variables};
  }
  const std::string origin = fmt::format("the AWS profile '{}'", profile.name());
  // These need further services. To pass over them would act as someone else, or as nobody.
  const bool has_process = profile.find("credential_process").has_value();
  const bool needs_service = profile.find("role_arn") || (!has_process && profile.find("sso_account_id"));
  const auto needs_export = [&](std::string_view what) {
    return Error(kBadCredentials,
                 "{}, which togguf does not do itself; use a profile with `credential_process = aws configure "
                 "export-credentials --profile {} --format process`",
                 what, profile.name());
  };
  if (needs_service) throw needs_export(origin + " assumes a role or signs on");
  const auto in_file = [&](auto setting) {
    return pair_of((profile.*setting)("aws_access_key_id"), (profile.*setting)("aws_secret_access_key"),
                   (profile.*setting)("aws_session_token"), origin);
  };
  if (auto found = in_file(&Profile::in_credentials_file)) return {found, origin};
  if (const auto command = profile.find("credential_process")) {
    const std::string process = "the credential_process of " + origin;
    return {credentials_from_process(*command, process), process};
  }
  if (auto found = in_file(&Profile::in_config_file)) return {found, origin};
  if (variable("AWS_WEB_IDENTITY_TOKEN_FILE")) throw needs_export("AWS_WEB_IDENTITY_TOKEN_FILE asks to assume a role");
  return {};
}

}  // namespace

std::vector<std::string> split_command(std::string_view line) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (quote == 0 && (c == ' ' || c == '\t')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const char next = at + 1 < line.size() ? line[at + 1] : '\0';
    if (c == '\\' && next != 0 && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      words.back() += line[++at];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0 || words.empty()) throw Error(kBadCredentials, "credential_process is empty, or leaves a quote open");
  return words;
}

CredentialSource::CredentialSource(const Profile& profile) { look_up(profile); }

void CredentialSource::look_up(const Profile& profile) {
  constexpr std::time_t kMargin = 300;
  std::tie(credentials_, origin_) = find_credentials(profile);
  if (!credentials_) return;
  // They go into headers.
  const auto is_control = [](unsigned char c) { return c < ' ' || c > '~'; };
  if (std::ranges::any_of(credentials_->key_id + credentials_->token, is_control)) {
    throw Error(kBadCredentials, "the access key id or session token from {} has characters beyond ASCII's", origin_);
  }
  if (!credentials_->expiry) return;
  // A process with a cache gives the same answer again, and should not be run for every request.
  const std::time_t now = std::time(nullptr);
  renew_at_ = std::max(*credentials_->expiry - kMargin, now + (*credentials_->expiry - now) / 2);
}

std::optional<Credentials> CredentialSource::current() {
  const std::lock_guard lock(mutex_);
  if (credentials_ && credentials_->expiry && std::time(nullptr) >= renew_at_) look_up(Profile::load());
  return credentials_;
}

bool CredentialSource::renew(const Credentials& refused) {
  const std::lock_guard lock(mutex_);
  if (credentials_ == refused) look_up(Profile::load());
  return credentials_ != refused;
}

std::string CredentialSource::origin() const {
  const std::lock_guard lock(mutex_);
  return origin_;
}

}  // namespace togguf::io::s3
