#include <gmock/gmock.h>

#include <random>

#include "base/text.h"
#include "io/store/s3/bucket.h"
#include "io/store/s3/location.h"
#include "tests/support/scratch.h"
#include "tests/support/variables.h"

// Requests are signed here, and never sent.
namespace togguf::io::s3 {
namespace {

using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class S3Settings : public testing::Test {
 protected:
  S3Settings() { variables_.forget_aws(); }

  void config(std::string_view text) { variables_.set("AWS_CONFIG_FILE", scratch_.write("config", text)); }
  void credentials(std::string_view text) {
    variables_.set("AWS_SHARED_CREDENTIALS_FILE", scratch_.write("credentials", text));
  }
  void process(std::string_view script) {
    const Path path = scratch_.write("the process", script);
    config(fmt::format("[default]\ncredential_process = /bin/sh '{}' \"$HOME\"\n", path.string()));
  }
  static std::string url(const std::string& bucket) { return Bucket(bucket).signed_request({.key = "k"}).url; }
  static std::string secret() { return CredentialSource(Profile::load()).current().value_or(Credentials()).secret; }

  test::Scratch scratch_;
  test::Variables variables_;
};

// The expected values are botocore's.
TEST(S3Signature, EqualsAnotherClients) {
  constexpr std::time_t kTime = 1709251199;
  Fields headers = {{"host", "models.s3.eu-west-1.amazonaws.com"}, {"range", "bytes=0-9"}};
  sign({"GET", "/a%20b/%C3%A9%2B%3D.gguf", "", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "eu-west-1", kTime},
       {"id", "secret"}, headers);
  EXPECT_EQ(headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=id/20240229/eu-west-1/s3/aws4_request, "
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
            "Signature=47e2dbfc82c2baa002147fb5dfaf9c652a29a8526ac71499ed8bea40306709e6");

  headers = {{"host", "127.0.0.1:9000"}, {"x-amz-meta-note", "two  blanks"}};
  const std::string query = query_string({{"uploads", ""}, {"uploadId", "a/b c"}, {"partNumber", "1"}});
  sign({"POST", "/models/k", query, "230d8358dc8e8890b4c58deeb62912ee2f20357ae92a5cc861b98e68fe31acb5", "eu-west-1",
        kTime},
       {"id", "secret", "session"}, headers);
  EXPECT_THAT(headers["authorization"], EndsWith("d464e1a9e78129a0168b8e47aa5f86ab5563d0dbc1c654edda05b404b6160960"));
}

TEST(S3Location, TakesTheKeyAsItIsWritten) {
  EXPECT_EQ(Location::parse("s3://b/a%20b?c#d@e").key, "a%20b?c#d@e");
  EXPECT_EQ(Location::parse("s3://bucket").key, "");
  for (const char* bad : {"s3://", "s3:///key", "s3://a b/key", "s3://b/../other/key"}) {
    EXPECT_THAT(error_of([&] { Location::parse(bad); }), EndsWith("[bad-url]"));
  }
  EXPECT_THAT(error_of([] { Location::parse("s3://id:hush/hush@bucket/key"); }),
              AllOf(HasSubstr("AWS_ACCESS_KEY_ID"), Not(HasSubstr("hush"))));
}

TEST_F(S3Settings, ABucketIsAddressedAsTheAwsToolsDo) {
  EXPECT_EQ(url("models"), "https://models.s3.us-east-1.amazonaws.com/k");
  config("[default]\nregion = cn-north-1\n");
  EXPECT_EQ(url("with.dot"), "https://s3.cn-north-1.amazonaws.com.cn/with.dot/k");
  config("[default]\nendpoint_url = http://a.test:80/\ns3 =\n  addressing_style = virtual\nregion = x\n");
  EXPECT_EQ(url("models"), "http://models.a.test/k");
  config(
      "[default]\nendpoint_url = http://a.test\nservices = own\n[services own]\ns3 =\n\tendpoint_url = "
      "https://b.test/s3\n");
  EXPECT_EQ(url("models"), "https://b.test/s3/models/k");
  variables_.set("AWS_ENDPOINT_URL", "http://c.test:9000");
  EXPECT_EQ(url("models"), "http://c.test:9000/models/k");
  variables_.set("AWS_ENDPOINT_URL_S3", "http://user:hush@d.test");
  EXPECT_THAT(error_of([] { url("models"); }), AllOf(EndsWith("[bad-settings]"), Not(HasSubstr("hush"))));
}

TEST_F(S3Settings, CredentialsComeFromTheFirstPlaceThatHasThem) {
  EXPECT_EQ(secret(), "");
  config("[default]\naws_access_key_id=i\naws_secret_access_key=config\n[profile  \"a b\"]\nregion=r\n");
  EXPECT_EQ(secret(), "config");
  credentials(
      "\xEF\xBB\xBF; note\r\n[default] # mine\r\n  AWS_Access_Key_Id = i\r\n  aws_secret_access_key = a=b#c \r\n"
      "[a b]\r\naws_access_key_id: i\r\naws_secret_access_key: named");
  EXPECT_EQ(secret(), "a=b#c");
  variables_.set("AWS_PROFILE", "a b");
  EXPECT_EQ(secret(), "named");
  variables_.set("AWS_SECRET_ACCESS_KEY", "variable\n");
  EXPECT_THAT(error_of(secret), HasSubstr("without its id"));
  variables_.set("AWS_ACCESS_KEY_ID", "i");
  EXPECT_EQ(secret(), "variable");
  variables_.set("AWS_PROFILE", "absent");
  EXPECT_THAT(error_of(secret), HasSubstr("profile 'absent' is in neither"));
}

TEST_F(S3Settings, AProfileThatNeedsAnotherServiceIsRefused) {
  config("[default]\nrole_arn = arn\naws_access_key_id=i\naws_secret_access_key=s\n");
  EXPECT_THAT(error_of(secret), HasSubstr("export-credentials"));
}

TEST_F(S3Settings, AProcessIsAskedAgainOnlyOnceItsAnswerExpires) {
  for (const auto& [expiry, second] : {std::pair("2000-01-01T00:00:00Z", "2"), {"2999-01-01T00:00:00.5+02:00", "1"}}) {
    scratch_.write("the process.runs", "");
    process(fmt::format(R"(echo >>"$0.runs"; printf '{{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s",
                           "Expiration": "{}"}}' "$1" $(wc -l <"$0.runs"))",
                        expiry));
    CredentialSource source(Profile::load());
    const Credentials found = source.current().value_or(Credentials());
    EXPECT_EQ(found.secret, second);
    EXPECT_EQ(found.key_id, "$HOME");
  }
}

TEST_F(S3Settings, NoErrorQuotesASecret) {
  for (const char* script : {R"(echo '{"SecretAccessKey": "hush')", "echo hush; exit 3", "yes hush | head -c 200000"}) {
    process(script);
    EXPECT_THAT(error_of(secret), AllOf(EndsWith("[bad-credentials]"), Not(HasSubstr("hush"))));
  }
  credentials("[default]\nhush\n");
  EXPECT_THAT(error_of(secret), AllOf(HasSubstr("line 2"), Not(HasSubstr("hush"))));
}

TEST(S3CredentialProcess, AnyQuotedWordsComeBack) {
  EXPECT_THAT(split_command(R"(a\ b  "c \" \d" '' e'f g'h)"), ElementsAre("a b", R"(c " \d)", "", "ef gh"));
  std::minstd_rand random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> words(1 + random() % 4);
    std::string line;
    for (std::string& word : words) {
      for (size_t left = random() % 6; left > 0; --left) word += "a '\"\\$"[random() % 6];
      line += " '" + replace_all(word, "'", R"('\'')") + "'";
    }
    EXPECT_EQ(split_command(line), words) << line;
  }
}

}  // namespace
}  // namespace togguf::io::s3
