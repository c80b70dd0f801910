#include "data/feature_cache.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "data/npy.h"
#include "tests/support/support.h"

namespace stapes {
namespace {

namespace fs = std::filesystem;

Features features_of(uint32_t seed) { return {.frames = 7, .width = 33, .values = test::random_normal(7 * 33, seed)}; }

class Cache : public testing::Test {
 protected:
  FeatureCache open(uint64_t max_entries = 1000, bool keep_f32 = false) const {
    return FeatureCache(
        {.folder = dir_.path(), .max_bytes = max_entries * 4096, .spare_disk_bytes = 0, .keep_f32 = keep_f32});
  }

  static bool store(FeatureCache& cache, const std::string& key) {
    Features features = features_of(1);
    return cache.store(key, features);
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(dir_.path()), {}}; }

  test::ScratchDir dir_;
};

TEST_F(Cache, a_later_run_finds_the_very_bits_that_store_left) {
  Features features = features_of(1);
  EXPECT_FALSE(open().find("clip"));
  ASSERT_TRUE(open().store("clip", features));
  EXPECT_NE(features.values, features_of(1).values);
  EXPECT_TRUE(test::is_close(features.values, features_of(1).values, 0x1p-11));  // Half of f16's last place.
  EXPECT_THAT(open().find("clip").value(), testing::FieldsAre(7, 33, features.values));
  EXPECT_FALSE(open().find("other"));
}

TEST_F(Cache, f32_entries_are_exact_and_apart_from_f16_ones) {
  Features features = features_of(1);
  ASSERT_TRUE(open(10, /*keep_f32=*/true).store("clip", features));
  EXPECT_EQ(open(10, /*keep_f32=*/true).find("clip").value().values, features_of(1).values);
  EXPECT_FALSE(open().find("clip"));
}

TEST_F(Cache, values_beyond_f16_survive) {
  Features features = features_of(1);
  features.values[5] = -70000;
  ASSERT_TRUE(open().store("clip", features));
  EXPECT_EQ(features.values[5], -70000);
  EXPECT_EQ(open().find("clip").value().values, features.values);
}

TEST_F(Cache, earlier_runs_make_room_least_recently_used_first) {
  FeatureCache earlier = open(3);
  for (const char* key : {"a", "b", "c"}) ASSERT_TRUE(store(earlier, key));
  ASSERT_TRUE(earlier.find("a"));
  dir_.write("notes.txt", "not an entry");

  FeatureCache cache = open(3);
  EXPECT_TRUE(store(cache, "d"));
  EXPECT_FALSE(cache.find("b"));
  EXPECT_TRUE(cache.find("c"));
  EXPECT_TRUE(store(cache, "e"));
  EXPECT_FALSE(cache.find("a"));

  // Everything left is this run's own.
  EXPECT_FALSE(store(cache, "f"));
  for (const char* key : {"c", "d", "e"}) EXPECT_TRUE(cache.find(key)) << key;
  EXPECT_EQ(files().size(), 4);
}

TEST_F(Cache, damaged_entries_are_misses_and_can_be_stored_again) {
  FeatureCache cache = open();
  ASSERT_TRUE(store(cache, "clip"));
  const std::string name = files().front().filename();
  const std::string good = test::read_bytes(dir_ / name);
  for (size_t at = 0; at < good.size(); at += 7) {
    std::string flipped = good;
    flipped[at] ^= 1;
    for (const std::string& damaged : {flipped, good.substr(0, at)}) {
      dir_.write(name, damaged);
      EXPECT_FALSE(cache.find("clip")) << at;
    }
  }
  EXPECT_TRUE(store(cache, "clip"));
  EXPECT_TRUE(cache.find("clip"));
}

TEST_F(Cache, with_no_room_it_rounds_the_same_and_leaves_nothing) {
  Features unlimited = features_of(1);
  const test::ScratchDir other;
  ASSERT_TRUE(FeatureCache({.folder = other.path(), .spare_disk_bytes = 0}).store("clip", unlimited));

  const auto expect_uncached = [&](FeatureCache&& cache) {
    Features features = features_of(1);
    EXPECT_FALSE(cache.store("clip", features));
    EXPECT_EQ(features.values, unlimited.values);
  };
  expect_uncached(open(0));
  expect_uncached(FeatureCache({.folder = dir_.path(), .spare_disk_bytes = UINT64_MAX}));
  expect_uncached(FeatureCache({.folder = other.write("file", "") / "features"}));

  // A limit on file size fails a write halfway, as a full disk does.
  rlimit saved{};
  getrlimit(RLIMIT_FSIZE, &saved);
  const rlimit small{.rlim_cur = 100, .rlim_max = saved.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  expect_uncached(open());
  setrlimit(RLIMIT_FSIZE, &saved);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(files(), testing::IsEmpty());
}

TEST_F(Cache, two_runs_share_a_folder_and_its_bound) {
  FeatureCache first = open(64, /*keep_f32=*/true);
  FeatureCache second = open(64, /*keep_f32=*/true);
  const auto run = [](FeatureCache* cache, uint32_t start) {
    for (uint32_t clip = start; clip < start + 100; ++clip) {
      Features features = features_of(clip);
      const std::string key = std::to_string(clip);
      if (cache->store(key, features)) {
        EXPECT_EQ(cache->find(key).value().values, features.values);
      }
    }
  };
  {
    const std::jthread threads[] = {std::jthread(run, &first, 0), std::jthread(run, &second, 0),
                                    std::jthread(run, &second, 100)};
  }
  // Each may add a sixteenth and one entry before it counts again, and each thread may have one more on the way.
  EXPECT_THAT(files().size(), testing::AllOf(testing::Ge(48), testing::Le(64 + 2 * 5 + 3)));
}

TEST(Npy, has_the_layout_that_numpy_reads) {
  const test::ScratchDir dir;
  const std::vector<float> values = {1, 2};
  write_npy(dir / "a.npy", std::vector<int64_t>{2, 1}, values);
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 1, )}";
  using std::string_literals::operator""s;
  EXPECT_EQ(test::read_bytes(dir / "a.npy"),
            "\x93NUMPY\1\0\x76\0"s + header + std::string(117 - header.size(), ' ') + "\n\0\0\x80\x3F\0\0\0\x40"s);
}

}  // namespace
}  // namespace stapes
