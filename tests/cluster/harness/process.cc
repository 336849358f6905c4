#include "tests/cluster/harness/process.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/check.h"

namespace gyre::harness {
namespace {

Words ChildEnvironment() {
  Words variables = {fmt::format("ASAN_OPTIONS=exitcode={}", kSanitizerStatus),
                     fmt::format("UBSAN_OPTIONS=exitcode={}:print_stacktrace=1", kSanitizerStatus)};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("GYRE_")) variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> NullTerminated(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  GYRE_CHECK(file.good());
}

TempDir::TempDir() {
  std::string pattern = std::filesystem::temp_directory_path() / "gyre-test-XXXXXX";
  GYRE_CHECK(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TempDir::~TempDir() { std::filesystem::remove_all(path_); }

std::ostream& operator<<(std::ostream& stream, const Output& output) {
  return stream << fmt::format("exit status {}\nstdout: {}\nstderr: {}", output.status, output.out,
                               output.err);
}

Process::Process(const Words& command, std::string_view input) {
  WriteFile(files_ / "in", input);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const auto redirect = [&](int descriptor, std::string_view name, int flags) {
    posix_spawn_file_actions_addopen(&files, descriptor, (files_ / name).c_str(), flags, 0600);
  };
  redirect(STDIN_FILENO, "in", O_RDONLY);
  redirect(STDOUT_FILENO, "out", O_WRONLY | O_CREAT | O_APPEND);
  redirect(STDERR_FILENO, "err", O_WRONLY | O_CREAT | O_APPEND);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // setpriv becomes the command, so the process id stays the same.
  Words arguments = Words{"setpriv", "--pdeathsig", "KILL"} + command;
  Words environment = ChildEnvironment();
  const int error =
      posix_spawnp(&pid_, "setpriv", &files, nullptr, NullTerminated(arguments).data(),
                   NullTerminated(environment).data());
  posix_spawn_file_actions_destroy(&files);
  GYRE_CHECK(error == 0);
}

Process::~Process() {
  Signal(SIGKILL);
  Reap(0);
}

bool Process::running() {
  Reap(WNOHANG);
  return !status_.has_value();
}

void Process::Signal(int signal) {
  if (running()) kill(pid_, signal);
}

void Process::Freeze() {
  Signal(SIGSTOP);
  Reap(WUNTRACED);
}

Output Process::Wait(Duration patience) {
  if (!Eventually([&] { return !running(); }, patience)) {
    Signal(SIGKILL);
    Reap(0);
  }
  return {*status_, out(), err()};
}

std::string Process::Proc(std::string_view name) const {
  return ReadFile(fmt::format("/proc/{}/{}", pid_, name));
}

void Process::Reap(int options) {
  if (status_.has_value()) return;
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid_, &status, options)) != pid_) return;
  if (WIFEXITED(status)) status_ = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) status_ = 128 + WTERMSIG(status);
}

Output Exec(const Words& command, std::string_view input) { return Process(command, input).Wait(); }

}  // namespace gyre::harness
