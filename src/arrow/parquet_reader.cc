/* Parquet to batches, a page at a time, on the caller's thread. */
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

#include <algorithm>
#include <unordered_set>

#include "internal.h"

struct hr_parquet_reader {
    std::unique_ptr<parquet::arrow::FileReader> file;
    std::unique_ptr<arrow::RecordBatchReader> batches; /* of one row group */
    std::vector<hr_row_group> groups;
    std::vector<int> leaves;
    int next_group = 0, end_group = 0;
    int64_t block_bytes = 0;
    int64_t batch_rows = 0;
};

namespace bridge
{
namespace
{

/* A footer does not say how far a dictionary expands, so the first batch is kept short. */
constexpr int64_t first_batch_rows = 1024;

Status parquet_open(hr_parquet_reader **out, hr_fs *fs, const hr_file *file,
                    const hr_row_group **groups, int *n_groups)
{
    parquet::ReaderProperties pages;
    pages.enable_buffered_stream();
    pages.set_buffer_size(fs->remote ? 2 << 20 : 16 << 10); /* for each column */
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties columns(/*use_threads=*/false);
    columns.set_pre_buffer(false);
    columns.set_arrow_extensions_enabled(true);

    auto reader = std::make_unique<hr_parquet_reader>();
    ARROW_ASSIGN_OR_RAISE(auto input, open_file(fs, file));
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(input, pages));
    ARROW_ASSIGN_OR_RAISE(reader->file, builder.properties(columns)->Build());

    auto footer = reader->file->parquet_reader()->metadata();
    for (int i = 0; i < footer->num_row_groups(); i++) {
        auto group = footer->RowGroup(i);
        int64_t bytes = group->total_compressed_size();
        reader->groups.push_back({group->num_rows(), bytes ? bytes : group->total_byte_size()});
    }
    *groups = reader->groups.data();
    *n_groups = footer->num_row_groups();
    *out = reader.release();
    return Status::OK();
}

void add_leaves(std::vector<int> &leaves, const parquet::arrow::SchemaField &field)
{
    if (field.is_leaf())
        leaves.push_back(field.column_index);
    for (const auto &child : field.children)
        add_leaves(leaves, child);
}

void size_batches(hr_parquet_reader *reader, int64_t rows, int64_t bytes, int64_t most_rows)
{
    double fitting = double(reader->block_bytes) * double(rows) / double(std::max(bytes, rows + 1));
    reader->batch_rows = int64_t(std::clamp(fitting, 1.0, double(most_rows)));
    reader->file->set_batch_size(reader->batch_rows);
}

Status parquet_select(hr_parquet_reader *reader, const hr_scan *scan, int start, int end,
                      ArrowSchema *schema)
{
    std::unordered_set<std::string_view> wanted(scan->columns, scan->columns + scan->n_columns);
    const auto &manifest = reader->file->manifest();
    arrow::FieldVector fields;
    for (const auto &column : manifest.schema_fields) {
        if (scan->columns && !wanted.contains(column.field->name()))
            continue;
        fields.push_back(column.field);
        add_leaves(reader->leaves, column);
    }
    reader->next_group = start;
    reader->end_group = end;
    reader->block_bytes = int64_t(scan->block_bytes);
    if (start < end) {
        auto group = reader->file->parquet_reader()->metadata()->RowGroup(start);
        size_batches(reader, group->num_rows(), group->total_byte_size(), first_batch_rows);
    }
    std::shared_ptr<arrow::Schema> whole;
    ARROW_RETURN_NOT_OK(reader->file->GetSchema(&whole));
    return arrow::ExportSchema(arrow::Schema(fields, whole->metadata()), schema);
}

Status parquet_read(hr_parquet_reader *reader, ArrowArray *out)
{
    out->release = nullptr;
    std::shared_ptr<arrow::RecordBatch> batch;
    for (;;) {
        if (reader->batches)
            ARROW_RETURN_NOT_OK(reader->batches->ReadNext(&batch));
        if (batch)
            break;
        reader->batches.reset();
        if (reader->next_group == reader->end_group)
            return Status::OK();
        ARROW_ASSIGN_OR_RAISE(reader->batches, reader->file->GetRecordBatchReader(
                                                   {reader->next_group++}, reader->leaves));
    }
    /* The few rows at the end of a group say little about the size of a row. */
    if (batch->num_rows() == reader->batch_rows)
        size_batches(reader, batch->num_rows(), arrow::util::TotalBufferSize(*batch), 1 << 20);
    return arrow::ExportRecordBatch(*batch, out);
}

} // namespace

void add_parquet_reader(hr_arrow &table)
{
    table.parquet_open = guarded<parquet_open>;
    table.parquet_select = guarded<parquet_select>;
    table.parquet_read = guarded<parquet_read>;
    table.parquet_close = destroy;
}

} // namespace bridge
