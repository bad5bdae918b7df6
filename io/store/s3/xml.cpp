#include "io/store/s3/xml.h"

#include <pugixml.hpp>
#include <sstream>

#include "base/text.h"

namespace togguf::io::s3 {

std::optional<Xml> Xml::parse(std::string_view text) {
  auto document = std::make_shared<pugi::xml_document>();
  // While it completes an upload, a server sends blanks to keep the connection open.
  text = trim(text);
  if (!document->load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_ws_pcdata_single)) {
    return std::nullopt;
  }
  return Xml(document, document->document_element().internal_object());
}

std::string Xml::name() const { return pugi::xml_node(node_).name(); }

std::string Xml::text(const char* child) const { return pugi::xml_node(node_).child_value(child); }

std::vector<Xml> Xml::children(const char* name) const {
  std::vector<Xml> found;
  for (const pugi::xml_node child : pugi::xml_node(node_).children(name)) {
    found.push_back({document_, child.internal_object()});
  }
  return found;
}

std::string part_list_xml(const std::vector<std::string>& etags) {
  pugi::xml_document document;
  pugi::xml_node list = document.append_child("CompleteMultipartUpload");
  list.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
  for (size_t index = 0; index < etags.size(); ++index) {
    pugi::xml_node part = list.append_child("Part");
    part.append_child("PartNumber").text() = index + 1;
    part.append_child("ETag").text() = etags[index].c_str();
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

}  // namespace togguf::io::s3
