/* Parquet files of one schema to one file. Their pages are copied as they are, under a new footer.
 */
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <parquet/file_reader.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "internal.h"

namespace bridge
{
namespace
{

constexpr int64_t copy_bytes = 4 << 20;

/* `shift` is how far the chunk has moved. */
void describe_chunk(parquet::ColumnChunkMetaDataBuilder &to,
                    const parquet::ColumnChunkMetaData &from, int64_t shift)
{
    if (auto known = from.statistics()) {
        auto encoded = known->Encode();
        encoded.set_is_signed(to.descr()->sort_order() == parquet::SortOrder::SIGNED);
        to.SetStatistics(encoded);
    }
    std::map<parquet::Encoding::type, int32_t> dictionary_pages, data_pages;
    for (const auto &pages : from.encoding_stats()) {
        bool is_dictionary = pages.page_type == parquet::PageType::DICTIONARY_PAGE;
        (is_dictionary ? dictionary_pages : data_pages)[pages.encoding] += pages.count;
    }
    bool has_dictionary = from.has_dictionary_page();
    to.Finish(from.num_values(), has_dictionary ? from.dictionary_page_offset() + shift : 0,
              /*index_page_offset=*/-1, from.data_page_offset() + shift,
              from.total_compressed_size(), from.total_uncompressed_size(), has_dictionary,
              /*dictionary_fallback=*/has_dictionary && data_pages.size() > 1, dictionary_pages,
              data_pages);
}

/* A row group's chunks lie together, so they move as one range. */
Status append_group(parquet::RowGroupMetaDataBuilder &to, arrow::io::OutputStream &output,
                    const parquet::RowGroupMetaData &from, arrow::io::RandomAccessFile &input)
{
    int64_t start = INT64_MAX, end = 0;
    for (int i = 0; i < from.num_columns(); i++) {
        auto chunk = from.ColumnChunk(i);
        int64_t first = chunk->has_dictionary_page() ? chunk->dictionary_page_offset()
                                                     : chunk->data_page_offset();
        start = std::min(start, first);
        end = std::max(end, first + chunk->total_compressed_size());
    }
    ARROW_ASSIGN_OR_RAISE(int64_t position, output.Tell());
    for (int64_t at = start; at < end; at += copy_bytes) {
        int64_t size = std::min(copy_bytes, end - at);
        ARROW_ASSIGN_OR_RAISE(auto bytes, input.ReadAt(at, size));
        if (bytes->size() != size)
            return Status::IOError("a staged file is cut short; run the job again");
        ARROW_RETURN_NOT_OK(output.Write(bytes));
    }
    to.set_num_rows(from.num_rows());
    for (int i = 0; i < from.num_columns(); i++)
        describe_chunk(*to.NextColumnChunk(), *from.ColumnChunk(i), position - start);
    to.Finish(from.total_byte_size());
    return output.Flush(); /* uploads would queue without bound */
}

Status parquet_join(hr_fs *fs, const char *path, const hr_file *files, size_t n_files,
                    hr_stopped_fn *stopped, hr_context *context)
{
    hr_output *opened;
    ARROW_RETURN_NOT_OK(output_open(&opened, fs, path, nullptr));
    std::unique_ptr<hr_output> output(opened);
    ARROW_RETURN_NOT_OK(output->file->Write("PAR1"));
    std::shared_ptr<parquet::FileMetaData> first;
    std::unique_ptr<parquet::FileMetaDataBuilder> joined;
    for (size_t i = 0; i < n_files; i++) {
        ARROW_ASSIGN_OR_RAISE(auto input, open_file(fs, &files[i]));
        auto footer = parquet::ReadMetaData(input);
        if (!first) {
            first = footer;
            parquet::WriterProperties::Builder pages;
            pages.compression(footer->RowGroup(0)->ColumnChunk(0)->compression());
            joined = parquet::FileMetaDataBuilder::Make(first->schema(), pages.build());
        }
        if (!footer->schema()->Equals(*first->schema()))
            return Status::Invalid("the staged files differ in their schemas");
        for (int group = 0; group < footer->num_row_groups(); group++) {
            if (stopped(context))
                return Status::Cancelled("the job was cancelled");
            ARROW_RETURN_NOT_OK(append_group(*joined->AppendRowGroup(), *output->file,
                                             *footer->RowGroup(group), *input));
        }
    }
    parquet::WriteFileMetaData(*joined->Finish(first->key_value_metadata()), output->file.get());
    return output->file->Close();
}

} // namespace

void add_parquet_join(hr_arrow &table)
{
    table.parquet_join = guarded<parquet_join>;
}

} // namespace bridge
