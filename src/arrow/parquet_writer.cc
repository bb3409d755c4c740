/* Batches to Parquet. Only the compressed pages of one row group are held. */
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/writer.h>

#include "internal.h"

struct hr_parquet_writer {
    /* The default pool clears new huge pages for each thread, which costs a quarter of the time. */
    arrow::ProxyMemoryPool pool{arrow::system_memory_pool()};
    std::shared_ptr<arrow::internal::ThreadPool> encoders;
    std::unique_ptr<parquet::arrow::FileWriter> file;
    std::unique_ptr<hr_output> output; /* abandoned before `file` can write a footer to it */
    int64_t group_bytes = 0;
    int64_t empty_group_bytes = -1; /* what the columns' encoders take; -1 between row groups */
};

namespace bridge
{
namespace
{

Status parquet_create(hr_parquet_writer **out, hr_fs *fs, const char *path, ArrowSchema *schema,
                      const char *compression, size_t group_bytes, int threads)
{
    ARROW_ASSIGN_OR_RAISE(auto columns, arrow::ImportSchema(schema));
    ARROW_ASSIGN_OR_RAISE(auto codec, compression_named(compression));
    auto writer = std::make_unique<hr_parquet_writer>();
    writer->group_bytes = int64_t(group_bytes);

    parquet::WriterProperties::Builder pages;
    pages.memory_pool(&writer->pool);
    pages.compression(codec == arrow::Compression::LZ4_FRAME ? arrow::Compression::LZ4 : codec);
    /* A column of distinct values is hashed in vain until its dictionary is full. */
    pages.dictionary_pagesize_limit(128 << 10);
    /* Each column holds an uncompressed page. */
    pages.data_pagesize(256 << 10);

    parquet::ArrowWriterProperties::Builder arrays;
    arrays.store_schema();
    if (threads > 1 && columns->num_fields() > 1) {
        ARROW_ASSIGN_OR_RAISE(writer->encoders, arrow::internal::ThreadPool::Make(threads));
        arrays.set_use_threads(true)->set_executor(writer->encoders.get());
    }

    hr_output *output;
    ARROW_RETURN_NOT_OK(output_open(&output, fs, path, nullptr));
    writer->output.reset(output);
    ARROW_ASSIGN_OR_RAISE(writer->file,
                          parquet::arrow::FileWriter::Open(*columns, &writer->pool, output->file,
                                                           pages.build(), arrays.build()));
    *out = writer.release();
    return Status::OK();
}

Status parquet_write(hr_parquet_writer *writer, ArrowArray *array)
{
    ARROW_ASSIGN_OR_RAISE(auto batch, arrow::ImportRecordBatch(array, writer->file->schema()));
    if (writer->empty_group_bytes < 0 ||
        writer->pool.bytes_allocated() - writer->empty_group_bytes >= writer->group_bytes) {
        ARROW_RETURN_NOT_OK(writer->file->NewBufferedRowGroup());
        ARROW_RETURN_NOT_OK(writer->output->file->Flush());
        writer->empty_group_bytes = writer->pool.bytes_allocated();
    }
    return writer->file->WriteRecordBatch(*batch);
}

Status parquet_size(hr_parquet_writer *writer, int64_t *out)
{
    ARROW_ASSIGN_OR_RAISE(*out, writer->output->file->Tell());
    if (writer->empty_group_bytes >= 0)
        *out += std::max<int64_t>(writer->pool.bytes_allocated() - writer->empty_group_bytes, 0);
    return Status::OK();
}

Status parquet_finish(hr_parquet_writer *writer)
{
    ARROW_RETURN_NOT_OK(writer->file->Close());
    return writer->output->file->Close();
}

} // namespace

void add_parquet_writer(hr_arrow &table)
{
    table.parquet_create = guarded<parquet_create>;
    table.parquet_write = guarded<parquet_write>;
    table.parquet_size = guarded<parquet_size>;
    table.parquet_finish = guarded<parquet_finish>;
    table.parquet_destroy = destroy;
}

} // namespace bridge
