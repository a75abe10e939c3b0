// The threads that run loops on the CPU. They serve any number of callers, and a child of `fork` starts its own.
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "status.h"

namespace cccl {
namespace {

using namespace std::chrono_literals;
using Lock = std::unique_lock<std::mutex>;
using Clock = std::chrono::steady_clock;

constexpr auto wake_time = 200us;  // of a sleeping thread, on a virtual machine

// It pays to stay awake for as long as waking takes. To yield may cost a whole time slice.
template <class IsReady>
bool spin(IsReady is_ready, bool yields = false) {
  const auto end = Clock::now() + wake_time;
  while (!is_ready()) {
    if (Clock::now() > end) return false;
    if (yields) std::this_thread::yield();
  }
  return true;
}

// One stage of one call. Threads take its pieces in turn.
struct Job {
  cccl_loop loop;
  const void* call;
  int64_t stage, tasks, pieces;
  int vacancies;  // for the pool's threads; guarded by its mutex, as `members` is
  bool may_be_brief;
  std::vector<pthread_t> members = {};
  std::atomic<int> working = 0, fault = 0;
  std::atomic<int64_t> next = 0;
  std::atomic<bool> is_stopped = false;
  cpu_set_t cores = {};  // the caller's, as the rounding is
  std::fenv_t rounding = {};

  void work(int64_t most_pieces) {
    for (int64_t piece; most_pieces-- && (piece = next++) < pieces;)
      if (const int status = loop(call, stage, tasks * piece / pieces, tasks * (piece + 1) / pieces))
        fault = status, next = pieces;
  }
};

// A loop holds no lock and owns no memory. So a signal's handler may do anything while a thread is inside one, even
// run Python or take the thread out.
constexpr int loop_signal = SIGURG;  // ignored by default, should one come late

class Watcher;

struct InLoop {
  Job& job;
  Watcher* watcher;
  sigjmp_buf exit = {};
};
thread_local std::atomic<InLoop*> in_loop;

void on_signal(int);

// While it lives, the calling thread has left its lock, and gets the signal fifty times a second.
class Watcher {
 public:
  explicit Watcher(const cccl_watch& watch) : watch(watch) {
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = loop_signal, event._sigev_un._tid = syscall(SYS_gettid);
    require(!timer_create(CLOCK_MONOTONIC, &event, &timer), "the system has no timer to spare");
    struct sigaction ours = {};
    ours.sa_handler = on_signal, ours.sa_flags = SA_NODEFER | SA_RESTART;
    sigaction(loop_signal, &ours, &previous);
    state = watch.leave();
    tick(20'000'000);
  }

  ~Watcher() {
    timer_delete(timer);
    sigaction(loop_signal, &previous, nullptr);
    watch.enter(state);
  }

  bool is_interrupted() {
    tick(0);  // or the signal would cut short a handler's system calls
    watch.enter(state);
    const bool result = watch.is_interrupted();
    state = watch.leave();
    tick(20'000'000);
    return result;
  }

 private:
  void tick(long nanoseconds) {
    const itimerspec period{{0, nanoseconds}, {0, nanoseconds}};
    timer_settime(timer, 0, &period, nullptr);
  }

  const cccl_watch& watch;
  void* state;
  timer_t timer;
  struct sigaction previous;
};

void on_signal(int) {
  InLoop* const own = in_loop.exchange(nullptr);
  if (!own) return;
  if (own->watcher && own->watcher->is_interrupted()) own->job.is_stopped = true;
  if (own->job.is_stopped) siglongjmp(own->exit, 1);
  in_loop = own;
}

void work_until_stopped(Job& job, Watcher* watcher, int64_t most_pieces = INT64_MAX) {
  InLoop own{job, watcher};
  if (sigsetjmp(own.exit, 0)) return;
  in_loop = &own;
  job.work(most_pieces);
  in_loop = nullptr;
}

// Works a piece at a time, until one suggests that the rest would outlast the waking of threads.
bool proves_long(Job& job, Watcher* watcher) {
  while (job.next < job.pieces && !job.is_stopped) {
    const auto start = Clock::now();
    work_until_stopped(job, watcher, 1);
    if ((Clock::now() - start) * (job.pieces - job.next) > 2 * wake_time) return true;
  }
  return false;
}

class Pool {
 public:
  // No thread is left in the job when it returns.
  void run(Job& job, Watcher* watcher) {
    if (job.vacancies) {
      open(job);
      if (!job.may_be_brief || proves_long(job, watcher)) opened.notify_one();
    }
    if (!job.is_stopped) work_until_stopped(job, watcher);
    auto is_done = [&] { return job.is_stopped || !job.working; };
    for (bool done = spin(is_done); !done;) {
      Lock lock(mutex);
      done = left.wait_for(lock, 20ms, is_done);
      lock.unlock();
      if (!done && watcher && watcher->is_interrupted()) job.is_stopped = true;
    }
    close(job);
  }

 private:
  std::mutex mutex;
  std::condition_variable opened, left;
  std::vector<Job*> jobs;  // those with vacancies
  std::atomic<bool> has_jobs = false;
  int threads = 0;

  void open(Job& job) {
    sched_getaffinity(0, sizeof job.cores, &job.cores);
    std::fegetenv(&job.rounding);
    job.members.reserve(job.vacancies);
    Lock lock(mutex);
    for (; threads < job.vacancies; ++threads) std::thread(&Pool::serve, this).detach();
    jobs.push_back(&job), has_jobs = true;
  }

  void withdraw(Job& job) {
    jobs.erase(std::remove(jobs.begin(), jobs.end(), &job), jobs.end());
    has_jobs = !jobs.empty();
  }

  void close(Job& job) {
    Lock lock(mutex);
    withdraw(job);
    job.next = job.pieces;
    if (job.is_stopped)
      for (pthread_t member : job.members) pthread_kill(member, loop_signal);
    left.wait(lock, [&] { return !job.working; });
  }

  Job* join() {
    Lock lock(mutex, std::defer_lock);
    if (!spin([&] { return has_jobs && lock.try_lock(); }, true)) {
      lock.lock();
      opened.wait(lock, [&] { return has_jobs.load(); });
    }
    if (jobs.empty()) return nullptr;
    Job* job = *std::min_element(jobs.begin(), jobs.end(), [](Job* a, Job* b) { return a->working < b->working; });
    if (job->next >= job->pieces) return withdraw(*job), opened.notify_one(), nullptr;
    ++job->working, job->members.push_back(pthread_self());
    if (!--job->vacancies) withdraw(*job);
    lock.unlock();
    if (has_jobs) opened.notify_one(), opened.notify_one();  // so that the caller pays for waking only one
    return job;
  }

  void serve() {
    sigset_t signals;
    sigfillset(&signals);
    for (int own : {loop_signal, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, own);
    pthread_sigmask(SIG_SETMASK, &signals, nullptr);
    pthread_setname_np(pthread_self(), "cuda.parallel");
    cpu_set_t cores = {};
    for (;;) {
      Job* job = join();
      if (!job) continue;
      if (!CPU_EQUAL(&cores, &job->cores)) sched_setaffinity(0, sizeof cores, &(cores = job->cores));
      std::fesetenv(&job->rounding);
      work_until_stopped(*job, nullptr);
      Lock lock(mutex, std::defer_lock);
      if (!spin([&] { return lock.try_lock(); })) lock.lock();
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
  return guarded([&] {
    require(loop && stages && fault && most_threads > 0, "a loop needs stages, a thread and a place for its fault");
    std::optional<Watcher> watcher;
    if (watch) watcher.emplace(*watch);
    *fault = 0;
    for (int64_t stage = 0; stage < num_stages && !*fault; ++stage) {
      const auto [tasks, wanted] = stages[stage];
      const int threads = std::max<int64_t>(std::min({tasks, wanted, most_threads}), 1);
      const int64_t pieces = threads > 1 ? std::min<int64_t>(tasks, 8 * threads) : 1;
      const bool may_be_brief = wanted < 8 && pieces >= 4 * threads;  // and a piece done alone costs little
      Job job{loop, call, stage, tasks, pieces, threads - 1, may_be_brief};
      pool->run(job, watcher ? &*watcher : nullptr);
      if (job.is_stopped) throw Error(CCCL_INTERRUPTED, "the call was interrupted");
      *fault = job.fault;
    }
  });
}
