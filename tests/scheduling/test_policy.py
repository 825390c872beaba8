"""The scheduler on a fake clock. Jobs are lists of steps: (seconds of work, seconds of audio)."""

import random
from collections import deque
from threading import Condition
from types import SimpleNamespace

import pytest

from sonorant.engines.interface import Prepare, Speak
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND
from sonorant.scheduling.observer import Observer
from sonorant.scheduling.policy import PATIENCE, Scheduler
from sonorant.scheduling.task import Task

STEP = 0.15
ONE_AT_A_TIME = SimpleNamespace(max_batch=1)


class Job(Task):
    def __init__(self, steps, *, at=0.0, caller=FOREGROUND, spec=None, engine=ONE_AT_A_TIME):
        self.steps = deque(steps)
        self.audible = any(audio for _, audio in steps)
        super().__init__(engine, spec or (Speak({}, None) if self.audible else object()))
        self.at, self.caller = at, caller
        self.left = sum(audio for _, audio in steps)
        self.work = sum(work for work, _ in steps)
        self.blocks, self.times = [], []

    @property
    def seconds_left(self):
        return 1.2 * self.left  # Real estimates are generous too.

    def arrive(self):
        self.enqueued(self.caller, self.at, self.at, Observer(), Condition())
        return self

    @property
    def first_audio(self):
        return self.blocks[0][0] - self.at

    @property
    def finished(self):
        return self.times[-1]

    @property
    def underrun(self):
        """Seconds of silence heard by a player that starts with the first block."""
        playing_until, gaps = self.blocks[0][0], 0.0
        for arrived, seconds in self.blocks:
            gaps += max(0.0, arrived - playing_until)
            playing_until = max(playing_until, arrived) + seconds
        return gaps


def simulate(*jobs, slowdown=lambda now: 1.0, max_speaking=None):
    """Run the jobs to their ends, after a warm-up at the speed of the first that speaks."""
    scheduler = Scheduler(max_speaking)
    for job in [job for job in jobs if job.audible][:1]:
        warm_up = Job(list(job.steps)[:9], caller=BACKGROUND).arrive()
        for work, audio in warm_up.steps:
            scheduler.stepped(warm_up, -100.0, work, audio, 1)
    now, coming, running = 0.0, deque(sorted(jobs, key=lambda job: job.at)), []
    while coming or running:
        while coming and coming[0].at <= now:
            running.append(coming.popleft().arrive())
        batch = scheduler.next_batch(running, now)
        if not batch:
            assert not running, "the worker is idle while there is work"
            now = coming[0].at
            continue
        work = max(job.steps[0][0] for job in batch) * slowdown(now)
        now += work
        for job in batch:
            _, audio = job.steps.popleft()
            job.left -= audio
            scheduler.stepped(job, now, work, audio, len(batch))
            job.times.append(now)
            if audio:
                job.blocks.append((now, audio))
        running = [job for job in running if job.steps]


def speech(segments, *, rtf=0.2, lead_in=4):
    """Each segment is some steps with no audio, then eight blocks."""
    blocks = [(STEP, STEP / rtf)] * 8
    return [(0.05, 0.0), *blocks] + ([(STEP, 0.0)] * lead_in + blocks) * (segments - 1)


def kokoro(sentences, *, rtf=0.13):
    """The default model's steps: short first blocks, and each sentence's prosody before it."""
    prosody, window = [(0.65 * rtf, 0.0)] * 2, (1.9 * rtf, 2.4)
    first = [*prosody, (0.5 * rtf, 0.35), (0.8 * rtf, 1.0), window, window]
    return first + [*prosody, window, window, window] * (sentences - 1)


def silent(steps):
    return [(STEP, 0.0)] * steps


def preparing(steps, at):
    return Job(silent(steps), at=at, spec=Prepare((), None))


def whole_file(steps, **options):
    job = Job(steps, **options)
    job.streamed = False
    return job


# A crowd.


@pytest.mark.parametrize("rtf", [0.05, 0.13, 0.3, 0.4])
@pytest.mark.parametrize("seed", range(2))
def test_nobody_in_a_crowd_stalls_and_they_start_in_order(seed, rtf):
    rng = random.Random(seed)
    arrivals = sorted(rng.uniform(0, 3) for _ in range(30))
    crowd = [Job(kokoro(rng.randint(2, 4), rtf=rtf), at=at) for at in arrivals]
    simulate(*crowd, slowdown=lambda now: rng.uniform(0.85, 1.15))
    assert max(each.underrun for each in crowd) < 0.2
    assert sorted(crowd, key=lambda each: each.times[0]) == crowd


def test_a_crowd_of_chapters_fills_most_of_the_capacity_and_the_rest_wait():
    crowd = [Job(kokoro(20, rtf=0.1), at=0.1 * n) for n in range(15)]
    simulate(*crowd)
    capacity = sum(seconds for _, seconds in crowd[0].blocks) / crowd[0].work
    assert 0.8 * capacity <= sum(each.first_audio < 20 for each in crowd) <= 1.1 * capacity
    assert not any(each.underrun for each in crowd)


def test_a_listener_who_is_playing_does_not_stall_when_39_more_arrive():
    first = Job(kokoro(5, rtf=0.4))
    simulate(first, *(Job(kokoro(5, rtf=0.4), at=1.0) for _ in range(39)))
    assert first.underrun == 0


def test_fewer_are_admitted_once_the_machine_has_slowed():
    crowd = [Job(kokoro(3), at=1.5 * n) for n in range(80)]
    simulate(*crowd, slowdown=lambda now: 1.0 if now < 20 else 2.0)
    assert max(each.underrun for each in crowd[40:]) < 0.2


def test_a_reply_goes_ahead_of_chapters_that_wait_for_room():
    chapters = [Job(kokoro(40), at=0.01 * n) for n in range(12)]
    reply = Job(kokoro(1), at=30.0)
    simulate(*chapters, reply)
    assert reply.first_audio < 2
    assert chapters[-1].first_audio > 60
    assert not any(each.underrun for each in [*chapters, reply])


def test_replies_that_never_stop_do_not_keep_a_chapter_waiting_for_ever():
    replies = [Job(kokoro(1), at=0.5 * n) for n in range(120)]
    chapter = Job(kokoro(20), at=10.0)
    simulate(*replies, chapter)
    assert chapter.first_audio < 30


def test_no_more_speak_at_once_than_there_are_places():
    streams = [Job(kokoro(3, rtf=0.02)) for _ in range(5)]
    files = [whole_file(kokoro(3, rtf=0.02)) for _ in range(5)]
    simulate(*streams, *files, max_speaking=2)
    spans = [(each.times[0], each.finished) for each in streams + files]
    assert max(sum(start <= time <= end for start, end in spans) for time, _ in spans) == 2


# Streams that fit.


def test_streams_that_fit_in_real_time_start_at_once_and_keep_up():
    streams = [Job(speech(10, lead_in=1), at=at) for at in (0.0, 2.0, 4.0)]
    simulate(*streams)
    assert [stream.underrun for stream in streams] == [0, 0, 0]
    assert max(stream.first_audio for stream in streams) < 3 * STEP


def test_a_burst_of_streams_does_not_run_dry_after_their_short_first_blocks():
    steps = [(0.07, 0.0), (0.05, 0.35), (0.07, 1.0), *[(0.17, 2.4)] * 3]
    streams = [Job(steps) for _ in range(6)]
    simulate(*streams)
    assert [stream.underrun for stream in streams] == [0] * 6


# A model that is slower than real time.


@pytest.mark.parametrize("rtf", [0.2, 1.0, 3.0])
def test_a_chapter_does_not_starve_a_reply(rtf):
    chapter = Job(speech(200, rtf=rtf, lead_in=0))
    reply = Job(speech(1, rtf=rtf), at=60.0)
    simulate(chapter, reply)
    assert reply.first_audio < 4 * STEP
    assert reply.finished - reply.at < 20 * STEP
    assert chapter.finished > 200


def test_a_slow_model_serves_its_listeners_one_after_another():
    first, second = (Job(speech(3, rtf=2.0), at=at) for at in (0.0, 0.1))
    simulate(first, second)
    assert first.finished == pytest.approx(first.work)
    assert second.finished == pytest.approx(first.work + second.work)


@pytest.mark.parametrize("kind", [Job, whole_file])
def test_a_slow_model_that_batches_fills_its_batch(kind):
    engine = SimpleNamespace(max_batch=4)
    jobs = [kind(speech(3, rtf=2.0), at=0.01 * n, engine=engine) for n in range(4)]
    simulate(*jobs)
    assert max(job.finished for job in jobs) < 1.1 * jobs[0].work


def test_a_stream_that_runs_dry_as_it_opens_does_not_hold_up_a_reply_for_long():
    slow, reply = Job([(STEP, 0.05)] * 400), Job(speech(1, rtf=3.0), at=0.01)
    simulate(slow, reply)
    assert reply.first_audio < 4 * STEP


# Work that nobody is listening to.


@pytest.mark.parametrize("at", [0.01, 0.3, 1.0, 2.5, 7.0])
def test_a_stream_does_not_underrun_while_a_reference_and_a_long_transcription_arrive(at):
    stream, transcription = Job(speech(20)), Job(silent(400), at=at)
    simulate(stream, preparing(10, at), transcription)
    assert stream.underrun == 0
    assert transcription.times[0] < stream.finished, "the jobs have to overlap"


@pytest.mark.parametrize("rtf", [0.2, 0.95, 1.21, 3.0])
def test_preparing_a_voice_has_the_urgency_of_its_request(rtf):
    chapter, preparation = Job(speech(200, rtf=rtf, lead_in=0)), preparing(55, at=5.0)
    simulate(chapter, preparation)
    assert preparation.finished - preparation.at < 2 * preparation.work
    assert chapter.finished > 200


def test_a_new_reference_goes_ahead_of_a_long_transcription():
    transcription, preparation = Job(silent(400)), preparing(10, at=3.0)
    simulate(transcription, preparation)
    assert preparation.finished - preparation.at < 12 * STEP


@pytest.mark.parametrize("work", [silent(400), speech(50)])
def test_a_reply_goes_ahead_of_long_work(work):
    long, reply = whole_file(work), Job(speech(1), at=3.0)
    simulate(long, reply)
    assert reply.first_audio <= 2 * STEP + 0.051
    assert reply.underrun == 0


def test_a_short_file_goes_ahead_of_a_long_one():
    chapter, reply = whole_file(kokoro(100)), whole_file(kokoro(1), at=3.0)
    simulate(chapter, reply)
    assert reply.finished - reply.at < 1.5 * reply.work


def test_files_take_turns_by_the_block_and_not_by_the_step():
    block = [(0.04, 0.0)] * 7 + [(0.04, 2.4)]
    files = [whole_file(block * 10) for _ in range(6)]
    simulate(*files)
    for file in files:
        starts, ends = file.times[::8], file.times[7::8]
        assert max(end - start for start, end in zip(starts, ends, strict=True)) < 0.3
    assert max(file.blocks[0][0] for file in files) < min(file.blocks[1][0] for file in files)


def test_a_whole_file_yields_to_listeners_and_ends_although_they_never_stop():
    file = whole_file(kokoro(20), at=5.0)
    listeners = [Job(kokoro(2), at=1.5 * n) for n in range(200)]
    simulate(*listeners, file)
    assert 2 * file.work < file.finished - file.at
    assert file.finished < listeners[-1].at
    assert not any(each.underrun for each in listeners)


def test_background_work_ends_during_a_chapter_and_takes_little_from_it():
    refinement, chapter = Job(silent(400), caller=BACKGROUND), Job(speech(200))
    simulate(refinement, chapter)
    assert refinement.finished < chapter.finished
    assert 400 * STEP / refinement.finished < 0.25
    assert chapter.underrun == 0


def test_background_work_ends_although_short_replies_always_wait():
    refinement = Job(silent(100), caller=BACKGROUND)
    replies = [Job([(0.1, 0.0), (0.1, 0.4), (STEP, 1.5)], at=0.35 * n) for n in range(300)]
    simulate(refinement, *replies)
    assert refinement.finished < replies[-1].at
    assert not any(reply.underrun for reply in replies)


@pytest.mark.parametrize("at", [0.0, 0.3, 2.5])
@pytest.mark.parametrize(("count", "rtf"), [(1, 0.2), (1, 0.6), (2, 0.3), (3, 0.2), (6, 0.1)])
def test_background_work_makes_no_stream_underrun_even_near_capacity(count, rtf, at):
    streams = [Job(speech(15, rtf=rtf), at=3 + 8.0 * n) for n in range(count)]
    simulate(*streams, Job(silent(2000), at=at, caller=BACKGROUND))
    assert [stream.underrun for stream in streams] == [0] * count


def test_background_work_waits_while_a_stream_is_behind():
    refinement, chapter = Job(silent(50), caller=BACKGROUND), Job(speech(20, rtf=1.0), at=1.0)
    simulate(refinement, chapter)
    assert not [t for t in refinement.times if chapter.at + 2 * STEP < t < chapter.finished]
    assert refinement.times[0] < chapter.at < chapter.finished < refinement.finished


def test_a_new_reference_is_hardly_held_up_by_background_work():
    refinement, preparation = Job(silent(100), caller=BACKGROUND), preparing(3, at=3.01)
    simulate(refinement, preparation)
    assert preparation.finished - preparation.at < STEP + PATIENCE


# One choice.


def test_waiting_for_its_first_text_earns_no_priority():
    resumed, waiting_longer = Job(speech(1)).arrive(), Job(speech(1), at=9.0).arrive()
    resumed.resumed(10.0)
    assert Scheduler().next_batch([resumed, waiting_longer], 10.0) == [waiting_longer]


def test_a_job_that_cannot_run_is_skipped():
    blocked, refinement = Job(speech(1)).arrive(), Job(silent(1), caller=BACKGROUND).arrive()
    blocked.waiting_for_text = True
    assert Scheduler().next_batch([blocked, refinement], 0.0) == [refinement]
    assert Scheduler().next_batch([blocked], 0.0) == []


def test_a_batch_is_the_most_urgent_jobs_of_one_group():
    engine = SimpleNamespace(max_batch=2)
    a, b, c = (Job(speech(1), at=at, engine=engine).arrive() for at in (3.0, 1.0, 2.0))
    other = Job(speech(1), at=1.5).arrive()
    assert Scheduler().next_batch([a, b, c, other], 3.0) == [b, c]
