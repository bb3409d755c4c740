/* Taking rows of the layouts that the core leaves to Arrow, and batches as IPC bytes. */
#include <arrow/api.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/api.h>
#include <arrow/io/interfaces.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>

#include "internal.h"

namespace bridge
{
namespace
{

Result<std::shared_ptr<arrow::Array>> take_rows(const arrow::Array &array,
                                                const std::vector<int64_t> &rows)
{
    arrow::Int64Array indices(static_cast<int64_t>(rows.size()), arrow::Buffer::Wrap(rows));
    auto taken = arrow::compute::Take(array, indices);
    if (!taken.status().IsNotImplemented())
        return taken;
    arrow::ArrayVector slices = {array.Slice(0, 0)};
    for (int64_t row : rows)
        slices.push_back(array.Slice(row, 1));
    return arrow::Concatenate(slices);
}

/* Takes each array's rows apart, so that only those are joined, and then puts them in order. */
Status take(ArrowArray *out, ArrowSchema *schema, ArrowArray *arrays, size_t n_arrays,
            const hr_arrow_pick *picks, size_t n_picks)
{
    ARROW_ASSIGN_OR_RAISE(auto type, arrow::ImportType(schema));
    std::vector<std::vector<int64_t>> rows(n_arrays);
    for (size_t i = 0; i < n_picks; i++)
        rows[picks[i].array].push_back(picks[i].row);
    arrow::ArrayVector parts;
    std::vector<int64_t> starts(n_arrays + 1), order(n_picks);
    for (size_t i = 0; i < n_arrays; i++) {
        starts[i + 1] = starts[i] + static_cast<int64_t>(rows[i].size());
        if (!arrays[i].release)
            continue;
        ARROW_ASSIGN_OR_RAISE(auto array, arrow::ImportArray(&arrays[i], type));
        ARROW_ASSIGN_OR_RAISE(parts.emplace_back(), take_rows(*array, rows[i]));
    }
    if (parts.size() == 1)
        return arrow::ExportArray(*parts[0], out);
    for (size_t i = 0; i < n_picks; i++)
        order[i] = starts[picks[i].array]++;
    ARROW_ASSIGN_OR_RAISE(auto joined, arrow::Concatenate(parts));
    ARROW_ASSIGN_OR_RAISE(auto ordered, take_rows(*joined, order));
    return arrow::ExportArray(*ordered, out);
}

class Appender : public arrow::io::OutputStream
{
  public:
    Appender(hr_append_fn *with, hr_buf *buf) : append(with), to(buf), start(to->size)
    {
    }
    Status Close() override
    {
        return Status::OK();
    }
    bool closed() const override
    {
        return false;
    }
    Result<int64_t> Tell() const override
    {
        return static_cast<int64_t>(to->size - start);
    }
    Status Write(const void *data, int64_t size) override
    {
        append(to, data, static_cast<size_t>(size));
        return to->failed ? Status::OutOfMemory("out of memory") : Status::OK();
    }

  private:
    hr_append_fn *append;
    hr_buf *to;
    size_t start;
};

Status pack(hr_append_fn *append, hr_buf *out, ArrowSchema *schema, ArrowArray *batch)
{
    ARROW_ASSIGN_OR_RAISE(auto rows, arrow::ImportRecordBatch(batch, schema));
    Appender stream(append, out);
    auto options = arrow::ipc::IpcWriteOptions::Defaults();
    options.use_threads = false;
    options.memory_pool = arrow::system_memory_pool();
    options.allow_64bit = true;
    ARROW_ASSIGN_OR_RAISE(auto writer,
                          arrow::ipc::MakeStreamWriter(&stream, rows->schema(), options));
    ARROW_RETURN_NOT_OK(writer->WriteRecordBatch(*rows));
    return writer->Close();
}

class Lent : public arrow::Buffer
{
  public:
    Lent(hr_bytes bytes, void (*done)(void *), void *lender)
        : Buffer(bytes.data, static_cast<int64_t>(bytes.size)), release(done), owner(lender)
    {
    }
    ~Lent() override
    {
        release(owner);
    }

  private:
    void (*release)(void *);
    void *owner;
};

Status unpack(ArrowArray *out, hr_bytes bytes, void (*release)(void *), void *owner)
{
    arrow::io::BufferReader stream(std::make_shared<Lent>(bytes, release, owner));
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    options.memory_pool = arrow::system_memory_pool();
    ARROW_ASSIGN_OR_RAISE(auto reader, arrow::ipc::RecordBatchStreamReader::Open(&stream, options));
    ARROW_ASSIGN_OR_RAISE(auto rows, reader->Next());
    return rows ? arrow::ExportRecordBatch(*rows, out) : Status::Invalid("the batch is cut short");
}

} // namespace

void add_arrays(hr_arrow &table)
{
    table.take = guarded<take>;
    table.pack = guarded<pack>;
    table.unpack = guarded<unpack>;
}

} // namespace bridge
