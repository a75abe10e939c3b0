// The threads that run loops on the CPU. They serve any number of callers, and a child of `fork` starts its own.
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "status.h"

namespace cccl {
namespace {

using namespace std::chrono_literals;
using Lock = std::unique_lock<std::mutex>;

// Waking a thread takes about this long, so it pays to stay awake for as long.
template <class IsReady>
bool spin(IsReady is_ready) {
  const auto end = std::chrono::steady_clock::now() + 200us;
  for (; !is_ready(); std::this_thread::yield())
    if (std::chrono::steady_clock::now() > end) return false;
  return true;
}

// One stage of one call. Threads take its pieces in turn.
struct Job {
  cccl_loop loop;
  const void* call;
  int64_t stage, tasks, pieces;
  int vacancies;  // for the pool's threads; guarded by its mutex, as `members` is
  std::vector<pthread_t> members = {};
  std::atomic<int> working = 0, fault = 0;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> is_stopped = false;
  cpu_set_t cores = {};  // the caller's, as the rounding is
  std::fenv_t rounding = {};

  void work() {
    for (int64_t piece; (piece = next++) < pieces;)
      if (const int status = loop(call, stage, tasks * piece / pieces, tasks * (piece + 1) / pieces))
        fault = status, next = pieces;
  }
};

// A loop holds no lock and owns no memory, so a signal can take a thread out of it at any point.
constexpr int stop_signal = SIGURG;  // ignored by default, should one come late
struct Escape {
  sigjmp_buf place;
  std::atomic<Job*> job;
};
thread_local Escape* own_escape;

void escape_if_stopped(int) {
  if (Job* job = own_escape ? own_escape->job.load() : nullptr; job && job->is_stopped) {
    own_escape->job = nullptr;
    siglongjmp(own_escape->place, 1);
  }
}

void work_until_stopped(Job& job) {
  if (sigsetjmp(own_escape->place, 0)) return;
  own_escape->job = &job;
  job.work();
  own_escape->job = nullptr;
}

class Pool {
 public:
  // Returns false if the watch has stopped the job. Either way no thread is left in it.
  bool run(Job& job, const cccl_watch* watch, void*& watcher) {
    open(job);
    if (!watch) job.work();
    auto is_done = [&] { return job.next >= job.pieces && !job.working; };
    bool is_interrupted = false;
    for (bool done = spin(is_done); !done && !is_interrupted;) {
      Lock lock(mutex);
      done = left.wait_for(lock, 20ms, is_done);
      lock.unlock();
      if (!done && watch) {
        watch->enter(watcher);
        is_interrupted = watch->is_interrupted();
        watcher = watch->leave();
      }
    }
    close(job, is_interrupted);
    return !is_interrupted;
  }

 private:
  std::mutex mutex;
  std::condition_variable opened, left;
  std::vector<Job*> jobs;  // those with vacancies
  std::atomic<bool> has_jobs = false;
  int threads = 0, busy = 0;

  void open(Job& job) {
    if (!job.vacancies) return;
    sched_getaffinity(0, sizeof job.cores, &job.cores);
    std::fegetenv(&job.rounding);
    job.members.reserve(job.vacancies);
    Lock lock(mutex);
    // Callers share the threads, but none need wait for another's job to end.
    for (; threads < std::max<int>(job.vacancies, busy + jobs.size() + 1); ++threads)
      std::thread(&Pool::serve, this).detach();
    jobs.push_back(&job), has_jobs = true;
    lock.unlock();
    opened.notify_one();
  }

  void withdraw(Job& job) {
    jobs.erase(std::remove(jobs.begin(), jobs.end(), &job), jobs.end());
    has_jobs = !jobs.empty();
  }

  void close(Job& job, bool stops) {
    Lock lock(mutex);
    withdraw(job);
    struct sigaction ours = {}, previous;
    if (stops) {
      job.next = job.pieces, job.is_stopped = true;
      ours.sa_handler = escape_if_stopped, ours.sa_flags = SA_NODEFER | SA_RESTART;
      sigaction(stop_signal, &ours, &previous);
      for (pthread_t member : job.members) pthread_kill(member, stop_signal);
    }
    left.wait(lock, [&] { return !job.working; });
    if (stops) sigaction(stop_signal, &previous, nullptr);
  }

  Job* join() {
    Lock lock(mutex, std::defer_lock);
    if (!spin([&] { return has_jobs && lock.try_lock(); })) {
      lock.lock();
      opened.wait(lock, [&] { return has_jobs.load(); });
    }
    if (jobs.empty()) return nullptr;
    Job* job = *std::min_element(jobs.begin(), jobs.end(), [](Job* a, Job* b) { return a->working < b->working; });
    if (job->next >= job->pieces) return withdraw(*job), opened.notify_one(), nullptr;
    ++busy, ++job->working, job->members.push_back(pthread_self());
    if (!--job->vacancies) withdraw(*job);
    lock.unlock();
    if (has_jobs) opened.notify_one(), opened.notify_one();  // so that the caller pays for waking only one
    return job;
  }

  void serve() {
    sigset_t signals;
    sigfillset(&signals);
    for (int own : {stop_signal, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, own);
    pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    pthread_setname_np(pthread_self(), "cuda.parallel");
    Escape escape{};
    own_escape = &escape;
    cpu_set_t cores = {};
    for (;;) {
      Job* job = join();
      if (!job) continue;
      if (!CPU_EQUAL(&cores, &job->cores)) sched_setaffinity(0, sizeof cores, &(cores = job->cores));
      std::fesetenv(&job->rounding);
      work_until_stopped(*job);
      Lock lock(mutex, std::defer_lock);
      if (!spin([&] { return lock.try_lock(); })) lock.lock();
      --busy;
      if (!--job->working) left.notify_all();
    }
  }
};

// Never destroyed, since its threads outlive `main`.
Pool* pool = (pthread_atfork(nullptr, nullptr, [] { pool = new Pool; }), new Pool);

}  // namespace
}  // namespace cccl

using namespace cccl;

cccl_status cccl_host_run(cccl_loop loop, const void* call, const cccl_stage* stages, int64_t num_stages,
                          int64_t most_threads, const cccl_watch* watch, int* fault) {
  void* watcher = watch ? watch->leave() : nullptr;
  const cccl_status status = guarded([&] {
    require(loop && stages && fault && most_threads > 0, "a loop needs stages, a thread and a place for its fault");
    *fault = 0;
    for (int64_t stage = 0; stage < num_stages && !*fault; ++stage) {
      const auto [tasks, wanted, is_long] = stages[stage];
      const int threads = std::max<int64_t>(std::min({tasks, wanted, most_threads}), 1);
      const cccl_watch* own_watch = is_long ? watch : nullptr;
      Job job{loop, call, stage, tasks, threads > 1 ? std::min<int64_t>(tasks, 8 * threads) : 1, threads - !own_watch};
      if (!pool->run(job, own_watch, watcher)) throw Error(CCCL_INTERRUPTED, "the call was interrupted");
      *fault = job.fault;
    }
  });
  if (watch) watch->enter(watcher);
  return status;
}
