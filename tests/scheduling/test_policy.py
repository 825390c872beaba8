"""The scheduler on a simulated clock."""

import random
from functools import partial

import pytest

from sonorant.scheduling.caller import BACKGROUND, Caller, Priority
from sonorant.scheduling.memory import RESERVE
from sonorant.scheduling.policy import MAX_TEAM, PATIENCE
from tests.support.simulation import Engine, Job, kokoro, simulate

STEP = 0.15

brief = partial(Job, priority=Priority.BRIEF)
whole_file = partial(Job, priority=Priority.BULK)


def speech(segments, *, rtf=0.2, lead_in=4):
    """Each segment is some steps with no audio, then eight blocks."""
    blocks = [(STEP, STEP / rtf)] * 8
    return [(0.05, 0.0), *blocks] + ([(STEP, 0.0)] * lead_in + blocks) * (segments - 1)


def silent(steps):
    return [(STEP, 0.0)] * steps


def preparing(steps, at):
    return brief(silent(steps), at=at)


def chapters(count, sentences=20, rtf=0.13, apart=0.01, **options):
    return [Job(kokoro(sentences, rtf=rtf), at=apart * n, **options) for n in range(count)]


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


def test_a_crowd_of_chapters_fills_all_but_the_reserve_and_the_rest_wait():
    crowd = [Job(kokoro(20, rtf=0.1), at=0.1 * n) for n in range(15)]
    simulate(*crowd)
    capacity = sum(seconds for _, seconds in crowd[0].blocks) / crowd[0].all_work
    assert sum(each.first_audio < 20 for each in crowd) == int((1 - RESERVE) * capacity)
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


def test_no_more_speak_at_once_than_the_memory_holds():
    streams = [Job(kokoro(3, rtf=0.02)) for _ in range(5)]
    files = [whole_file(kokoro(3, rtf=0.02)) for _ in range(5)]
    for job in streams + files:
        job.job_bytes = 100
    simulate(*streams, *files, memory=400)
    spans = [(each.times[0], each.finished) for each in streams + files]
    assert max(sum(start <= time <= end for start, end in spans) for time, _ in spans) == 3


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
    assert first.finished == pytest.approx(first.all_work)
    assert second.finished == pytest.approx(first.all_work + second.all_work)


@pytest.mark.parametrize("kind", [Job, whole_file])
def test_a_slow_model_that_batches_fills_its_batch(kind):
    engine = Engine(side_by_side=False, max_batch=4)
    jobs = [kind(speech(3, rtf=2.0), at=0.01 * n, engine=engine) for n in range(4)]
    simulate(*jobs)
    assert max(job.finished for job in jobs) < 1.1 * jobs[0].all_work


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
    assert transcription.times[0] < stream.finished / 2, "the jobs have to overlap"


@pytest.mark.parametrize("rtf", [0.2, 0.95, 1.21, 3.0])
def test_preparing_a_voice_has_the_urgency_of_its_request(rtf):
    chapter, preparation = Job(speech(200, rtf=rtf, lead_in=0)), preparing(55, at=5.0)
    simulate(chapter, preparation)
    assert preparation.finished - preparation.at < 2 * preparation.all_work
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
    chapter, reply = whole_file(kokoro(100)), brief(kokoro(1), at=3.0)
    simulate(chapter, reply)
    assert reply.finished - reply.at < 1.5 * reply.all_work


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
    assert 2 * file.all_work < file.finished - file.at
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


# A conversation, and other brief work, beside a crowd.


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("sentences", [1, 4])
@pytest.mark.parametrize("at", [8.0, 20.0, 70.0])
def test_a_conversations_next_turn_starts_at_once(at, sentences, cores):
    conversation = Job(kokoro(1, rtf=0.08), later=[(at, kokoro(sentences, rtf=0.08))])
    crowd = [Job(kokoro(20, rtf=0.08), at=1 + 0.1 * n) for n in range(20 * cores)]
    simulate(conversation, *crowd, cores=cores)
    turn = [(time, seconds) for time, seconds in conversation.blocks if time > at]
    assert turn[0][0] - at < 1
    conversation.blocks = turn
    assert not any(each.underrun for each in [conversation, *crowd])
    assert crowd[-1].first_audio > at, "the crowd has to be more than fits"


@pytest.mark.parametrize("at", [4.0, 5.0, 7.0])
def test_a_step_that_the_machine_held_up_delays_no_later_turn(at):
    conversation = Job(kokoro(1, rtf=0.11)[:4], later=[(at, kokoro(1, rtf=0.11))])
    crowd = chapters(26, sentences=4, rtf=0.11, apart=0.1)
    simulate(conversation, *crowd, cores=2, slowdown=lambda now: 5 if 2.5 < now < 2.7 else 1)
    assert next(time for time, _ in conversation.blocks if time > at) - at < 1


def test_conversations_that_are_listening_keep_room_for_a_while():
    talks = [Job(kokoro(1), at=n, later=[(500.0, kokoro(1))]) for n in range(14)]
    chapter = Job(kokoro(20), at=15.0)
    simulate(*talks, chapter)
    assert 10 < chapter.first_audio < 40


@pytest.mark.parametrize("work", [silent(1), kokoro(1, rtf=0.08)], ids=["reading", "wav"])
def test_brief_work_has_a_reserve(work):
    crowd = chapters(40, rtf=0.08, apart=0.07)
    jobs = [brief(work, at=at) for at in (0.5, 3.0, 9.0, 40.0)]
    simulate(*crowd, *jobs, cores=2)
    assert [job.at for job in jobs if job.finished - job.at >= 0.5 + job.all_work] == []
    assert not any(each.underrun for each in crowd)


def test_when_the_machine_slows_the_latest_wait_and_the_rest_play_on():
    crowd = chapters(12, sentences=40)
    simulate(*crowd, cores=2, slowdown=lambda now: 1.0 if now < 30 else 3.0)
    stalled = [each.underrun > 0.2 for each in crowd]
    assert stalled == sorted(stalled)
    assert 4 <= stalled.count(False) < 12


# Callers.


@pytest.mark.parametrize("priority", [Priority.STREAM, Priority.BRIEF])
def test_a_callers_backlog_does_not_hold_up_another(priority):
    flood = chapters(30, sentences=3, priority=priority, caller=Caller(name="many"))
    other = Job(kokoro(3), priority, at=6.0, caller=Caller(name="one"))
    simulate(*flood, other)
    assert sum(other.at < each.times[0] < other.times[0] for each in flood) <= 1
    assert flood[-1].times[0] > other.finished


def test_callers_with_long_files_get_equal_time_however_many_they_send():
    flood = chapters(8, priority=Priority.BULK, caller=Caller(name="many"))
    other = whole_file(kokoro(20), caller=Caller(name="one"))
    simulate(*flood, other)
    assert other.finished == pytest.approx(2 * other.all_work, rel=0.1)


# Workers, and several models.


@pytest.mark.parametrize(("cores", "team"), [(2, 2), (32, MAX_TEAM)])
def test_a_lone_job_has_a_team_and_a_crowd_a_core_each(cores, team):
    lone, crowd = Job(kokoro(3)), chapters(3 * cores, sentences=3, apart=0)
    simulate(lone, cores=cores)
    simulate(*crowd, cores=cores)
    assert set(lone.cores) == {team}
    steps = [count for job in crowd for count in job.cores]
    assert steps.count(1) > 0.95 * len(steps)
    assert max(job.finished for job in crowd) < 1.15 * 3 * crowd[0].all_work


def test_fewer_workers_than_cores_share_the_cores_out():
    crowd = chapters(6, sentences=3)
    simulate(*crowd, cores=8, workers=2)
    assert set(crowd[2].cores) == {4}


@pytest.mark.parametrize("cores", [1, 2, 8])
@pytest.mark.parametrize("priority", [Priority.STREAM, Priority.BRIEF, Priority.BULK])
def test_a_slow_models_long_steps_stall_no_listener_of_a_fast_one(cores, priority):
    slow = Job([(3.0 * cores**0.5, 1.0)] * 40, priority, engine=Engine(side_by_side=False))
    listeners = [Job(kokoro(10), at=5 + 2.0 * n) for n in range(3 * cores)]
    simulate(slow, *listeners, cores=cores)
    assert max(each.first_audio for each in listeners) < 1
    assert not any(each.underrun for each in listeners)
    assert any(listeners[0].times[0] < time < listeners[-1].finished for time in slow.times)
