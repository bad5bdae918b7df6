#include "base/jinja.h"

#include <gmock/gmock.h>

namespace togguf {
namespace {

TEST(Jinja, WholeTemplatesHaveNoFault) {
  for (const char* text : {
           "chatml",
           "{{ '}}' + \"%}\" + 'it\\'s' }} { plain } }}",
           "{{ {'a': {'b': 1}} }}{% set x = {'a': {'b': 1}}%}",
           "{%- set a -%}x{%- endset %}{% set b | replace(old='a') %}y{% endset %}",
           "{# it's {{ not a tag #}{% raw %}{{ {% if {% endraw %}",
           "{%+ macro m(a=1) %}{% call m() %}{% endcall %}{% endmacro %}{% generation %}{% endgeneration %}",
           "{% if a %}{% elif b %}{% else %}{% for x in y if x %}{% break %}{% else %}{% endfor %}{% endif %}",
       }) {
    EXPECT_EQ(jinja_fault(text), std::nullopt) << text;
  }
}

TEST(Jinja, EveryCutOfABlockIsFound) {
  const std::string whole =
      "{%- for m in messages %}\n{# note #}{% if m.role == 'a%}' %}{{ '<' + m['content'] }}{% endif %}{% endfor %}";
  ASSERT_EQ(jinja_fault(whole), std::nullopt);
  for (size_t size = 1; size < whole.size(); ++size) EXPECT_TRUE(jinja_fault(whole.substr(0, size))) << size;
  EXPECT_THAT(jinja_fault("a\nb {{ c").value_or(""), testing::HasSubstr("{{ in line 2"));
}

}  // namespace
}  // namespace togguf
