#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "tests/cluster/harness/wait.h"

namespace gyre::harness {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Empty if there is no such file.
std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view bytes);

// A new directory under TMPDIR, which is deleted with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  ~TempDir();

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// The exit status of a child that a sanitizer stopped. Their default, 1, is one of gyre's answers.
inline constexpr int kSanitizerStatus = 99;

struct Output {
  int status = 0;  // As in a shell: 128 plus the signal that ended it, if one did.
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Output& output);

// A child process without a terminal. It is killed with this object, or with the thread that
// started it, however that ends. It inherits no GYRE_* variable: run it through `env` to set one.
class Process {
 public:
  explicit Process(const Words& command, std::string_view input = "");
  Process(const Process&) = delete;
  ~Process();

  bool running();
  void Signal(int signal);
  // Returns once the process has stopped running, until a SIGCONT.
  void Freeze();
  // Kills the process if it outlasts the patience.
  Output Wait(Duration patience = kPatience);

  // What it has printed so far.
  std::string out() const { return ReadFile(files_ / "out"); }
  std::string err() const { return ReadFile(files_ / "err"); }

  // A file of /proc/PID.
  std::string Proc(std::string_view name) const;

 private:
  void Reap(int options);

  TempDir files_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

Output Exec(const Words& command, std::string_view input = "");

}  // namespace gyre::harness
