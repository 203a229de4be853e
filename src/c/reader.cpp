// The C API for reading checkpoints.

#include "c/boundary.h"

using namespace shardwell;
using namespace shardwell::c;

struct sw_reader : CheckpointReader {};

sw_status sw_reader_open(const char* path, sw_reader** reader) {
  return give(reader, [&] { return new sw_reader{CheckpointReader(text(path))}; });
}

sw_status sw_reader_newer(const sw_reader* reader, sw_reader** newer) {
  return give(newer, [&] {
    const auto found = at(reader).newer();
    return found ? new sw_reader{*found} : nullptr;
  });
}

sw_status sw_reader_describe(const sw_reader* reader, const char** path, uint64_t* step,
                             sw_buffer* bytes, size_t* variables) {
  return give(variables, [&] {
    at(path) = at(reader).path().c_str();
    at(step) = reader->step();
    at(bytes) = sw_host(reader->bytes().data(), reader->bytes().size(), SW_UINT8);
    return reader->variables().size();
  });
}

sw_status sw_reader_variable(const sw_reader* reader, size_t index, const char** name,
                             bool* is_table, sw_array* shape) {
  return give(shape, [&] {
    if (index >= at(reader).variables().size()) {
      throw Error(ErrorCategory::usage, "the index is past the checkpoint's last variable");
    }
    const auto& variable = reader->variables()[index];
    at(name) = variable.name.c_str();
    at(is_table) = variable.is_table;
    return sw_array{SW_FLOAT32, variable.shape.size(), variable.shape.data(), nullptr};
  });
}

sw_status sw_reader_read(const sw_reader* reader, const char* tensor, uint64_t first, size_t count,
                         float* values) {
  return attempt([&] { at(reader).read(text(tensor), list(values, count), first); });
}

sw_status sw_reader_lookup(const sw_reader* reader, const char* table, size_t count,
                           const uint64_t* ids, size_t elements, float* rows) {
  return attempt([&] { at(reader).lookup(text(table), list(ids, count), list(rows, elements)); });
}

sw_status sw_reader_size(const sw_reader* reader, const char* table, uint64_t* size) {
  return give(size, [&] { return at(reader).size(text(table)); });
}

sw_status sw_reader_scan(const sw_reader* reader, const char* table, sw_visitor visit,
                         void* context) {
  return attempt([&] { at(reader).scan(text(table), visitor_from(visit, context)); });
}

sw_status sw_reader_prepare(const sw_reader* reader, const char* table) {
  return attempt([&] { at(reader).prepare(text(table)); });
}

void sw_reader_free(sw_reader* reader) { delete reader; }
