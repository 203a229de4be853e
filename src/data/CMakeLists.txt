shardwell_room(data
  SOURCES batch.cpp cells.cpp classes.cpp column_kinds.cpp content_hash.cpp corpus.cpp csv_header.cpp csv_reader.cpp
    csv_sample.cpp csv_splitter.cpp encoder.cpp encoding.cpp fingerprint.cpp idx_file.cpp
    idx_folder.cpp input.cpp label_log.cpp libsvm_reader.cpp line_parser.cpp mapped_file.cpp
    output_file.cpp parsed_text.cpp part.cpp part_parser.cpp
    resampler.cpp scaling.cpp shuffle.cpp split.cpp text_dataset.cpp text_files.cpp text_source.cpp
    text_window.cpp unicode.cpp workshop.cpp
  LIBRARIES FastFloat::fast_float Threads::Threads ZLIB::ZLIB nlohmann_json::nlohmann_json
    shardwell_eigen shardwell_iconv shardwell_utf8proc shardwell_xxhash)
