// libtorch has Gloo built in, but ships without the headers that its own header includes. These
// are the names that it needs from them, and from logger.hpp, which would include all of PyTorch.
// Nothing of ours makes or calls any of these types.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace c10d {
struct ProcessGroupStatus {};
}

namespace gloo {

struct Context {
  void setTimeout(std::chrono::milliseconds);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

namespace rendezvous {
struct Store {
  virtual ~Store();
  virtual void set(const std::string&, const std::vector<char>&) = 0;
  virtual std::vector<char> get(const std::string&) = 0;
  virtual void wait(const std::vector<std::string>&) = 0;
  virtual void wait(const std::vector<std::string>&, const std::chrono::milliseconds&) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
