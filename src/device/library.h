#pragma once

#include <string>

namespace shardwell::device {

/// A shared library that is loaded when it is needed, and stays loaded.
class SharedLibrary {
 public:
  /// For a library that comes with the system, as the driver does. Takes the one of this name that
  /// the process has, else one that the linker finds. Throws a device error that calls it `title`.
  SharedLibrary(std::string title, const std::string& name);

  /// For a library of the CUDA toolkit. If those two fail, it takes the one in `build_folder`,
  /// where the build found it, else one from NVIDIA's Python wheels.
  SharedLibrary(std::string title, const std::string& name, const std::string& build_folder);

  /// Throws a device error if the library lacks it.
  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  [[nodiscard]] void* symbol(const char* name) const;

  std::string title_;
  void* handle_;
};

}  // namespace shardwell::device

// Declares a member that points to the function of its name in the member `library`. The type comes
// from the vendor's header, and so does the version suffix that the header's macros may add.
// NOLINTBEGIN(*-macro-*)
#define SHARDWELL_QUOTE(text) #text
#define SHARDWELL_IMPORT(name) \
  decltype(::name)* const name = library.function<decltype(::name)>(SHARDWELL_QUOTE(name))
// NOLINTEND(*-macro-*)
