#include "kernels/cpu/cores.h"

#include <sched.h>

#include <thread>

#include "tests/support/support.h"

namespace stapes::cpu {
namespace {

TEST(Cores, AffinityLimitsTheCount) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}

TEST(Cores, CgroupV2TakesTheTightestAncestor) {
  const test::ScratchDir root;
  root.write("proc/self/cgroup", "0::/pod/job/task\n");
  root.write("sys/fs/cgroup/pod/job/task/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_quota(root.path()), 2.5);
}

TEST(Cores, CgroupV1InAContainerIsAtTheMountPoint) {
  const test::ScratchDir root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/0123\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(cgroup_quota(root.path()), 3.0);
}

TEST(Cores, NoCgroupFilesMeanNoQuota) { EXPECT_EQ(cgroup_quota(test::ScratchDir().path()), std::nullopt); }

}  // namespace
}  // namespace stapes::cpu
