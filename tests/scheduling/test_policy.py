"""The scheduler on a fake clock. Jobs are lists of steps: (seconds of work, seconds of audio)."""

from collections import deque

import pytest

from sonorant.scheduling.policy import BACKGROUND_WAIT, HEADROOM, Deadline, next_batch

STEP = 0.15


class Job:
    def __init__(self, steps, *, at=0.0, background=False, group=None, max_batch=1):
        self.steps = deque(steps)
        self.at = at
        self.background = background
        self.batch_group = group or object()
        self.max_batch = max_batch
        self.deadline = Deadline(at, audible=any(audio for _, audio in steps))
        self.runnable = True
        self.blocks = []
        self.stepped_at = []

    @property
    def first_audio(self):
        return self.blocks[0][0] - self.at

    @property
    def finished(self):
        return self.stepped_at[-1]

    @property
    def underrun(self):
        """Seconds of silence heard by a player that starts with the first block."""
        playing_until, gaps = self.blocks[0][0], 0.0
        for arrived, seconds in self.blocks:
            gaps += max(0.0, arrived - playing_until)
            playing_until = max(playing_until, arrived) + seconds
        return gaps


def simulate(*jobs):
    now = 0.0
    while unfinished := [job for job in jobs if job.steps]:
        batch = next_batch((job for job in unfinished if job.at <= now), now)
        if not batch:
            now = min(job.at for job in unfinished)
            continue
        (job,) = batch
        work, audio = job.steps.popleft()
        now += work
        job.deadline.stepped(now, audio)
        job.stepped_at.append(now)
        if audio:
            job.blocks.append((now, audio))


def speech(segments, *, rtf=0.2, lead_in=4):
    """Each segment is some steps with no audio, then eight blocks."""
    blocks = [(STEP, STEP / rtf)] * 8
    return [(0.05, 0.0), *blocks] + ([(STEP, 0.0)] * lead_in + blocks) * (segments - 1)


def silent(steps):
    return [(STEP, 0.0)] * steps


@pytest.mark.parametrize("rtf", [0.2, 1.0, 3.0])
def test_a_chapter_does_not_starve_a_reply(rtf):
    chapter = Job(speech(200, rtf=rtf, lead_in=0))
    reply = Job(speech(1, rtf=rtf), at=60.0)
    simulate(chapter, reply)
    assert reply.first_audio < 4 * STEP
    assert reply.finished - reply.at < 20 * STEP
    assert chapter.finished > 200


@pytest.mark.parametrize("at", [0.01, 0.3, 1.0, 2.5, 7.0])
def test_a_stream_does_not_underrun_while_a_reference_and_a_long_transcription_arrive(at):
    stream = Job(speech(20))
    preparation, transcription = Job(silent(10), at=at), Job(silent(400), at=at)
    simulate(stream, preparation, transcription)
    assert stream.underrun == 0
    assert transcription.finished > stream.finished / 2, "the jobs have to overlap"


@pytest.mark.parametrize("rtf", [0.2, 1.0, 3.0])
def test_a_job_without_audio_does_not_starve_behind_a_chapter(rtf):
    chapter, preparation = Job(speech(200, rtf=rtf, lead_in=0)), Job(silent(10), at=5.0)
    simulate(chapter, preparation)
    assert preparation.finished - preparation.at < 10 * (HEADROOM + 3 * STEP)
    assert chapter.finished > 200


def test_a_job_without_audio_has_the_worker_while_streams_are_ahead():
    chapter, preparation = Job(speech(200)), Job(silent(10), at=5.0)
    simulate(chapter, preparation)
    assert preparation.finished - preparation.at < 11.01 * STEP


def test_a_new_reference_shares_the_worker_with_a_long_transcription():
    transcription, preparation = Job(silent(400)), Job(silent(10), at=3.0)
    simulate(transcription, preparation)
    assert preparation.finished - preparation.at < 22 * STEP


def test_a_reply_goes_ahead_of_a_long_transcription():
    transcription, reply = Job(silent(400)), Job(speech(1), at=3.0)
    simulate(transcription, reply)
    assert reply.first_audio <= 2 * STEP + 0.051
    assert reply.underrun == 0


def test_streams_that_fit_in_real_time_all_keep_up():
    streams = [Job(speech(10, lead_in=1), at=at) for at in (0.0, 2.0, 4.0)]
    simulate(*streams)
    assert [stream.underrun for stream in streams] == [0, 0, 0]


def test_a_burst_of_streams_does_not_run_dry_after_their_short_first_blocks():
    steps = [(0.07, 0.0), (0.05, 0.35), (0.07, 1.0), *[(0.17, 2.4)] * 3]
    streams = [Job(steps) for _ in range(6)]
    simulate(*streams)
    assert [stream.underrun for stream in streams] == [0] * 6


def test_a_stream_that_runs_dry_as_it_opens_gives_way_at_once():
    slow, reply = Job([(STEP, 0.01)] * 100), Job(speech(1), at=0.01)
    simulate(slow, reply)
    assert reply.first_audio < 4 * STEP


def test_background_work_ends_during_a_chapter_and_takes_little_from_it():
    refinement, chapter = Job(silent(400), background=True), Job(speech(200))
    simulate(refinement, chapter)
    assert refinement.finished < chapter.finished
    assert 400 * STEP / refinement.finished < 0.25
    assert chapter.underrun == 0


def test_background_work_ends_although_short_replies_always_wait():
    refinement = Job(silent(100), background=True)
    replies = [Job([(0.1, 0.0), (0.1, 0.4), (STEP, 1.5)], at=0.35 * n) for n in range(300)]
    simulate(refinement, *replies)
    assert refinement.finished < replies[-1].at
    assert not any(reply.underrun for reply in replies)


@pytest.mark.parametrize("at", [0.0, 0.3, 2.5])
@pytest.mark.parametrize(("count", "rtf"), [(1, 0.2), (1, 0.6), (2, 0.3), (3, 0.2), (6, 0.1)])
def test_background_work_makes_no_stream_underrun_even_near_capacity(count, rtf, at):
    def underruns(*others):
        streams = [Job(speech(15, rtf=rtf), at=3 + 8.0 * n) for n in range(count)]
        simulate(*streams, *others)
        return [stream.underrun for stream in streams]

    assert underruns() == [0] * count
    assert underruns(Job(silent(2000), at=at, background=True)) == [0] * count


def test_background_work_waits_while_a_stream_is_behind():
    refinement, chapter = Job(silent(50), background=True), Job(speech(20, rtf=1.0), at=1.0)
    simulate(refinement, chapter)
    assert not [t for t in refinement.stepped_at if chapter.at + STEP < t < chapter.finished]
    assert refinement.stepped_at[0] < chapter.at < chapter.finished < refinement.finished


def test_a_new_reference_is_hardly_held_up_by_background_work():
    refinement, preparation = Job(silent(100), background=True), Job(silent(3), at=3.01)
    simulate(refinement, preparation)
    assert preparation.finished - preparation.at < STEP + BACKGROUND_WAIT


def test_waiting_earns_no_priority():
    resumed, waiting_longer = Job(speech(1)), Job(speech(1), at=9.0)
    resumed.deadline.resumed(10.0)
    assert next_batch([resumed, waiting_longer], 10.0) == [waiting_longer]


def test_a_job_that_cannot_run_is_skipped():
    blocked, refinement = Job(speech(1)), Job(silent(1), background=True)
    blocked.runnable = False
    assert next_batch([blocked, refinement], 0.0) == [refinement]
    assert next_batch([blocked], 0.0) == []


def test_a_batch_is_the_most_urgent_jobs_of_one_group():
    a, b, c = (Job(speech(1), at=at, group="speech", max_batch=2) for at in (3.0, 1.0, 2.0))
    other = Job(speech(1), at=1.5)
    assert next_batch([a, b, c, other], 3.0) == [b, c]
