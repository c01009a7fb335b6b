"""The XLA FFI handler of a CPU kernel, which spreads its episodes over XLA's own threads.

The structures mirror `xla/ffi/api/c_api.h`, whose layout is stable within a major version.
"""

_API_VERSION = "<i32 0, i32 3>"  # that of the oldest supported jaxlib, which it must not exceed

_HANDLER = """
%List = type {{ i64, ptr, i64, ptr, ptr }}               ; size, extension, count, types, items
%Frame = type {{ i64, ptr, ptr, ptr, i32, %List, %List }} ; ..., api, context, stage, args, results
%Buffer = type {{ i64, ptr, i32, ptr, i64, ptr }}        ; ..., type, data, rank, dimensions
%Extension = type {{ i64, i32, ptr, ptr }}               ; size, type, next, metadata
%Metadata = type {{ i64, i64, ptr, <2 x i32> }}
%Api = type {{ i64, ptr, {{ i64, ptr, i32, i32 }}, ptr, [18 x ptr] }}
%Job = type {{ i64, i64, i64, i64, ptr, ptr }}  ; next, finished, holders, batch, args, results

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @sched_yield()
@no_memory = private constant [36 x i8] c"a kernel ran out of scratch memory.\\00"

define internal ptr @data(ptr %buffers, i64 %number) nounwind willreturn memory(read) {{
  %item = getelementptr ptr, ptr %buffers, i64 %number
  %buffer = load ptr, ptr %item
  %field = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %field
  ret ptr %data
}}

define internal i64 @rows(ptr %buffers, i64 %number) nounwind willreturn memory(read) {{
  %item = getelementptr ptr, ptr %buffers, i64 %number
  %buffer = load ptr, ptr %item
  %field = getelementptr %Buffer, ptr %buffer, i32 0, i32 5
  %dimensions = load ptr, ptr %field
  %rows = load i64, ptr %dimensions
  ret i64 %rows
}}

define internal ptr @call_api(ptr %frame, i64 %number, ptr %args) {{
  %api.field = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.field
  %field = getelementptr %Api, ptr %api, i32 0, i32 4, i64 %number
  %function = load ptr, ptr %field
  %error = call ptr %function(ptr %args)
  ret ptr %error
}}

; Call a function of the API whose arguments are a header and `words` of the three given.
define internal ptr @api(ptr %frame, i64 %number, i64 %words, ptr %a, ptr %b, ptr %c) {{
  %args = alloca [5 x ptr]
  %bytes = mul i64 %words, 8
  %size = add i64 %bytes, 16
  %size.word = inttoptr i64 %size to ptr
  %with.size = insertvalue [5 x ptr] zeroinitializer, ptr %size.word, 0
  %with.a = insertvalue [5 x ptr] %with.size, ptr %a, 2
  %with.b = insertvalue [5 x ptr] %with.a, ptr %b, 3
  %with.c = insertvalue [5 x ptr] %with.b, ptr %c, 4
  store [5 x ptr] %with.c, ptr %args
  %error = call ptr @call_api(ptr %frame, i64 %number, ptr %args)
  ret ptr %error
}}

; Whether there was no error. An error here only means that XLA has no threads to lend.
define internal i1 @succeeded(ptr %frame, ptr %error) {{
  %ok = icmp eq ptr %error, null
  br i1 %ok, label %done, label %discard
discard:
  call ptr @api(ptr %frame, i64 {error_destroy}, i64 1, ptr %error, ptr null, ptr null)
  br label %done
done:
  ret i1 %ok
}}

; Claim episodes until none is left. A late thread finds none, and touches no buffer.
define internal void @work(ptr %job, ptr %memory) {{
entry:
  %padded = getelementptr i8, ptr %memory, i64 63
  %scratch = call ptr @llvm.ptrmask(ptr %padded, i64 -64)
  %finished = getelementptr %Job, ptr %job, i32 0, i32 1
  %fields = load %Job, ptr %job
  %batch = extractvalue %Job %fields, 3
  %args = extractvalue %Job %fields, 4
  %results = extractvalue %Job %fields, 5
  br label %claim
claim:
  %first = atomicrmw add ptr %job, i64 {claim} monotonic
  %any = icmp slt i64 %first, %batch
  br i1 %any, label %start, label %done
start:
  %limit = add i64 %first, {claim}
  %end = call i64 @llvm.smin(i64 %limit, i64 %batch)
  br label %run
run:
  %episode = phi i64 [%first, %start], [%next, %run]
  call void @kernel(ptr %args, ptr %results, i64 %batch, i64 %episode, ptr %scratch)
  %next = add i64 %episode, {lanes}
  %more = icmp slt i64 %next, %end
  br i1 %more, label %run, label %report
report:
  atomicrmw add ptr %finished, i64 {claim} release
  br label %claim
done:
  call void @free(ptr %memory)
  ret void
}}

define internal void @let_go(ptr %job) {{
  %holders = getelementptr %Job, ptr %job, i32 0, i32 2
  %before = atomicrmw sub ptr %holders, i64 1 acq_rel
  %last = icmp eq i64 %before, 1
  %garbage = select i1 %last, ptr %job, ptr null
  call void @free(ptr %garbage)
  ret void
}}

define internal void @help(ptr %job) {{
  %memory = call ptr @malloc(i64 {scratch})
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %done, label %run
run:
  call void @work(ptr %job, ptr %memory)
  br label %done
done:
  call void @let_go(ptr %job)
  ret void
}}

define internal void @recruit(ptr %frame, ptr %job, i64 %batch) {{
entry:
  %threads = alloca i64
  %holders = getelementptr %Job, ptr %job, i32 0, i32 2
  %context.field = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.field
  %shares = sdiv i64 %batch, {share}
  %worthwhile = icmp sgt i64 %shares, 1
  br i1 %worthwhile, label %ask, label %done
ask:
  %asked = call ptr @api(ptr %frame, i64 {num_threads}, i64 2, ptr %context, ptr %threads, ptr null)
  %has.pool = call i1 @succeeded(ptr %frame, ptr %asked)
  br i1 %has.pool, label %count, label %done
count:
  %available = load i64, ptr %threads
  %wanted = call i64 @llvm.smin(i64 %available, i64 %shares)
  br label %check
check:
  %working = phi i64 [1, %count], [%working.next, %schedule]
  %short = icmp slt i64 %working, %wanted
  br i1 %short, label %schedule, label %done
schedule:
  %working.next = add i64 %working, 1
  atomicrmw add ptr %holders, i64 1 monotonic
  %error = call ptr @api(ptr %frame, i64 {schedule}, i64 3, ptr %context, ptr @help, ptr %job)
  %scheduled = call i1 @succeeded(ptr %frame, ptr %error)
  br i1 %scheduled, label %check, label %undo
undo:
  call void @let_go(ptr %job)
  br label %done
done:
  ret void
}}

define ptr @handler(ptr %frame) {{
entry:
  %extension.field = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.field
  %executes = icmp eq ptr %extension, null
  br i1 %executes, label %allocate, label %describe
describe:
  %metadata.field = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.field
  %version = getelementptr %Metadata, ptr %metadata, i32 0, i32 3
  store <2 x i32> {version}, ptr %version, align 4
  ret ptr null
allocate:
  %job = call ptr @malloc(i64 48)
  %memory = call ptr @malloc(i64 {scratch})
  %no.job = icmp eq ptr %job, null
  %no.scratch = icmp eq ptr %memory, null
  %failed = or i1 %no.job, %no.scratch
  br i1 %failed, label %fail, label %execute
fail:
  call void @free(ptr %job)
  call void @free(ptr %memory)
  %code = inttoptr i64 8 to ptr  ; RESOURCE_EXHAUSTED
  %error = call ptr @api(ptr %frame, i64 {error_create}, i64 2, ptr @no_memory, ptr %code, ptr null)
  ret ptr %error
execute:
  %args.field = getelementptr %Frame, ptr %frame, i32 0, i32 5, i32 4
  %args = load ptr, ptr %args.field
  %results.field = getelementptr %Frame, ptr %frame, i32 0, i32 6, i32 4
  %results = load ptr, ptr %results.field
  %batch = call i64 @rows(ptr %results, i64 0)
  %with.batch = insertvalue %Job {{ i64 0, i64 0, i64 1, i64 0, ptr null, ptr null }}, i64 %batch, 3
  %with.args = insertvalue %Job %with.batch, ptr %args, 4
  %with.results = insertvalue %Job %with.args, ptr %results, 5
  store %Job %with.results, ptr %job
  call void @recruit(ptr %frame, ptr %job, i64 %batch)
  call void @work(ptr %job, ptr %memory)
  %finished.field = getelementptr %Job, ptr %job, i32 0, i32 1
  br label %wait
wait:
  %finished = load atomic i64, ptr %finished.field acquire, align 8
  %pending = icmp slt i64 %finished, %batch
  br i1 %pending, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %wait
done:
  call void @let_go(ptr %job)
  ret ptr null
}}
"""

_CLAIM_STEPS = 4_000  # a claim outweighs its atomic operation
_SHARE_STEPS = 20_000  # a thread's share outweighs waking it


def handler(lanes: int, scratch_bytes: int, steps: int) -> str:
    """IR for `@handler`, which runs `@kernel`, a vector of `steps` operations, over a batch."""
    return _HANDLER.format(
        version=_API_VERSION,
        lanes=lanes,
        scratch=scratch_bytes + 64,
        claim=lanes * (1 + _CLAIM_STEPS // steps),
        share=lanes * (1 + _SHARE_STEPS // steps),
        error_create=0,
        error_destroy=2,
        schedule=11,
        num_threads=12,
    )
