#include <gmock/gmock.h>

#include <map>
#include <string>

#include "cluster/environment.h"
#include "cluster/roles.h"
#include "tests/support/errors.h"

namespace shardwell::test {
namespace {

/// A letter per rank: `hosts` names its host, and `given` its role (p, w, c, or . for none).
std::string roles(const std::string& hosts, Ps ps = {}, const std::string& given = "") {
  const std::string letters = "pwc";
  std::vector<cluster::RankPlacement> seats;
  for (const char host : hosts) seats.push_back({static_cast<std::uint32_t>(host), {}});
  for (std::size_t rank = 0; rank < given.size(); ++rank) {
    if (given[rank] != '.') seats[rank].role = static_cast<Role>(letters.find(given[rank]));
  }
  std::string result;
  for (const Role role : cluster::assign_roles(seats, ps))
    result += letters[static_cast<std::size_t>(role)];
  return result;
}

TEST(Roles, AutoPutsAPsOnEachHostWithRanksToSpare) {
  EXPECT_EQ(roles("aaa"), "pww");
  EXPECT_EQ(roles("aabb"), "pwpw");
  EXPECT_EQ(roles("abab"), "ppww");
  EXPECT_EQ(roles("abbcc"), "wpwpw");
}

TEST(Roles, AutoTakesOneInFourWhenEveryRankIsAlone) {
  EXPECT_EQ(roles("ab"), "pw");
  EXPECT_EQ(roles("abcdefg"), "pwwwwww");
  EXPECT_EQ(roles("abcdefgh"), "ppwwwwww");
}

TEST(Roles, ACountSpreadsOverTheHosts) {
  EXPECT_EQ(roles("aaabbb", Ps::dedicated(1)), "pwwwww");
  EXPECT_EQ(roles("aaabbb", Ps::dedicated(3)), "ppwpww");
}

TEST(Roles, ALoneProcessPlaysBoth) {
  EXPECT_EQ(roles("a"), "c");
  EXPECT_EQ(roles("a", Ps::dedicated(1)), "c");
  EXPECT_EQ(roles("aab", Ps::colocated()), "ccc");
}

TEST(Roles, GivenRolesComeFirst) {
  EXPECT_EQ(roles("aaa", {}, "..p"), "wwp");
  EXPECT_EQ(roles("aaa", {}, "w.."), "wpw");
  EXPECT_EQ(roles("aaaa", Ps::dedicated(2), "...p"), "pwwp");
}

TEST(Roles, ImpossibleLayoutsSayWhy) {
  const auto usage = ErrorCategory::usage;
  EXPECT_THAT([] { roles("aaa", Ps::dedicated(3)); }, Fails(usage, "no worker", "4 ranks"));
  EXPECT_THAT([] { roles("a", Ps::dedicated(2)); }, Fails(usage, "no worker"));
  EXPECT_THAT([] { roles("aa", Ps::dedicated(0)); }, Fails(usage, "at least 1"));
  EXPECT_THAT([] { roles("aa", {}, "ww"); }, Fails(usage, "no ps"));
  EXPECT_THAT([] { roles("a", {}, "p"); }, Fails(usage, "no worker"));
  EXPECT_THAT([] { roles("aaa", Ps::dedicated(1), "pp."); }, Fails(usage, "2 ranks were given"));
}

cluster::Environment environment(const std::map<std::string, std::string>& variables) {
  return [variables](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  };
}

TEST(Environment, FillsOnlyWhatTheProgramLeftUnset) {
  const Options options = cluster::with_environment(
      {.mode = Mode::sync},
      environment({{"SHARDWELL_MODE", "async"}, {"SHARDWELL_PS", "3"}, {"SHARDWELL_ROLE", "ps"}}));
  EXPECT_EQ(options.mode, Mode::sync);
  EXPECT_EQ(options.ps, Ps::dedicated(3));
  EXPECT_EQ(options.role, Role::ps);
}

TEST(Environment, ABadValueNamesItsVariable) {
  EXPECT_THAT(
      [] {
        return cluster::with_environment({}, environment({{"SHARDWELL_PS", "2x"}}));
      },
      Fails(ErrorCategory::usage, "SHARDWELL_PS", "\"2x\""));
}

TEST(Environment, OneOfManyThatFindsItselfAloneIsAnError) {
  EXPECT_FALSE(cluster::launch_of(environment({{"SLURM_NTASKS", "4"}})));  // A batch shell.
  const auto launch = cluster::launch_of(environment({{"SLURM_STEP_NUM_TASKS", "4"}})).value();
  EXPECT_NO_THROW(cluster::check_world_size(launch, 4));
  EXPECT_THAT([&] { cluster::check_world_size(launch, 1); },
              Fails(ErrorCategory::usage, "4 ranks", "--mpi=pmix"));
}

}  // namespace
}  // namespace shardwell::test
