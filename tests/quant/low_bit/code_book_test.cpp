#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "quant/kernels/low_bit/formats.h"
#include "quant/kernels/low_bit/shortlists.h"

namespace togguf::quant::low_bit {
namespace {

int squared_distance(const Lattice& lattice, Point a, Point b) {
  int sum = 0;
  for (size_t axis = 0; axis < lattice.dimensions; ++axis) {
    const int difference = lattice.digit(a, axis) - lattice.digit(b, axis);
    sum += difference * difference;
  }
  return sum;
}

TEST(CodeBooks, HaveTheFormatsSizesAndFindEachEntryByItsPoint) {
  const std::pair<const CodeBook&, size_t> cases[] = {{iq1_book(), 2048},   {iq2_xxs_book(), 256}, {iq2_xs_book(), 512},
                                                      {iq2_s_book(), 1024}, {iq3_xxs_book(), 256}, {iq3_s_book(), 512}};
  for (const auto& [book, size] : cases) {
    ASSERT_EQ(book.entries.size(), size);
    for (size_t entry = 0; entry < size; ++entry) ASSERT_EQ(book.entry_at[book.entries[entry]], entry);
  }
}

TEST(Shortlists, HoldTheNearestEntriesInOrder) {
  constexpr size_t kPairs = 4;
  for (const CodeBook* book : {&iq1_book(), &iq2_xxs_book(), &iq3_s_book()}) {
    const Shortlists shortlists(*book, kPairs);
    for (size_t number = 0; number < book->lattice.size(); number += 205) {
      const Point point = book->lattice.point(number);
      std::multiset<int> distances;
      for (const Point entry : book->entries) distances.insert(squared_distance(book->lattice, point, entry));
      std::set<Point> seen;
      auto nearest = distances.begin();
      for (size_t i = 0; i < 2 * kPairs; ++i, ++nearest) {
        const auto listed = static_cast<Point>(shortlists.pairs[number * kPairs + i / 2] >> (i % 2 * 16));
        EXPECT_TRUE(std::ranges::binary_search(book->entries, listed));
        EXPECT_TRUE(seen.insert(listed).second);
        EXPECT_EQ(squared_distance(book->lattice, point, listed), *nearest);
      }
    }
  }
}

TEST(Layouts, EveryBitSurvivesUnpackingAndPacking) {
  const std::pair<const Format*, size_t> cases[] = {{&kIq1S, 50}, {&kIq1M, 56},   {&kIq2Xxs, 66}, {&kIq2Xs, 74},
                                                    {&kIq2S, 82}, {&kIq3Xxs, 98}, {&kIq3S, 110}};
  for (const auto& [format, bytes] : cases) {
    for (size_t bit = 0; bit < 8 * bytes; ++bit) {
      std::vector<uint8_t> block(bytes), again(bytes, 0xFF);
      block[bit / 8] = 1 << (bit % 8);
      format->pack(format->unpack(block.data()), again.data());
      ASSERT_EQ(again, block) << "bit " << bit << " of a block of " << bytes << " bytes";
    }
  }
}

}  // namespace
}  // namespace togguf::quant::low_bit
