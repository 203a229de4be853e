shardwell_module(data
  SOURCES batch.cpp formats/cells.cpp features/classes.cpp formats/column_kinds.cpp cache/content_hash.cpp training_data.cpp formats/csv_header.cpp formats/csv_reader.cpp
    formats/csv_sample.cpp formats/csv_splitter.cpp features/feature_encoder.cpp features/feature_encoding.cpp fingerprint.cpp formats/idx_file.cpp
    formats/idx_folder.cpp io/input_file.cpp features/label_vocabulary.cpp formats/libsvm_reader.cpp formats/line_parser.cpp io/mapped_file.cpp
    io/output_file.cpp cache/parsed_text.cpp cache/parsed_chunk.cpp cache/chunk_parser.cpp
    sampling/resampler.cpp features/scaling.cpp sampling/shuffle.cpp sampling/validation_split.cpp text_dataset.cpp io/text_files.cpp formats/text_source.cpp
    io/text_window.cpp io/unicode.cpp cache/parse_cache_dir.cpp
  LIBRARIES FastFloat::fast_float Threads::Threads ZLIB::ZLIB nlohmann_json::nlohmann_json
    shardwell_eigen shardwell_iconv shardwell_utf8proc shardwell_xxhash)
