#include "train/report/report_writer.h"

#include <fmt/format.h>

#include "data/io/output_file.h"
#include "train/model/model_file.h"
#include "train/report/curves.h"
#include "train/report/event_file.h"

namespace shardwell::train {

void ReportWriter::attempt(const char* name,
                           const std::function<void(const std::filesystem::path&)>& write) {
  try {
    write(out_ / name);
    unwritten_.erase(name);
  } catch (const std::runtime_error& fault) {
    if (unwritten_.insert(name).second)
      console_.line(
          fmt::format("shardwell: WARNING: {}. The job goes on without it", fault.what()));
  }
}

void ReportWriter::clear_drafts() const {
  for (const char* file : {kModelFile, kHistoryFile, kSummaryFile, kCurvesFile})
    data::remove_drafts_of(out_ / file);
}

void ReportWriter::write_history(const RunState& state) {
  attempt(kEventsFolder, [&](const auto& path) { write_epoch_events(path, state.epochs); });
  attempt(kCurvesFile, [&](const auto& path) {
    data::OutputFile curves(path);
    curves.write(draw_curves(state.epochs));
    curves.commit(data::Durability::scratch);
  });
  attempt(kHistoryFile, [&](const auto& path) { train::write_history(path, state); });
}

void ReportWriter::write_summary(const Worker& worker, const RunState& state,
                                 const RunSummary& summary) {
  attempt(kSummaryFile,
          [&](const auto& path) { train::write_summary(path, worker, state, summary); });
}

}  // namespace shardwell::train
