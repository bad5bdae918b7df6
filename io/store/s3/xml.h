#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pugi {
class xml_document;
struct xml_node_struct;
}  // namespace pugi

namespace togguf::io::s3 {

// An element of a server's answer. Cheap to copy.
class Xml {
 public:
  // The root. Nothing for text that is not whole XML.
  static std::optional<Xml> parse(std::string_view text);

  std::string name() const;
  // Of the first child with that name. Empty if there is none.
  std::string text(const char* child) const;
  std::vector<Xml> children(const char* name) const;

 private:
  Xml(std::shared_ptr<pugi::xml_document> document, pugi::xml_node_struct* node)
      : document_(std::move(document)), node_(node) {}

  std::shared_ptr<pugi::xml_document> document_;
  pugi::xml_node_struct* node_;
};

// The body of CompleteMultipartUpload, for parts numbered from 1.
std::string part_list_xml(const std::vector<std::string>& etags);

}  // namespace togguf::io::s3
