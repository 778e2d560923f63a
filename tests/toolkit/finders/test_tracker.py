import json
from dataclasses import asdict

from hpe_convert.finders.tracker import Sighting, Tracker


def at(*xs):
    return [None if x is None else Sighting([x, 0], reach_px=10) for x in xs]


def test_numbers_follow_the_nearest_within_reach():
    tracker = Tracker()
    assert tracker.update(at(0, 12)) == [0, 1]
    assert tracker.update(at(7, 1, None)) == [1, 0, 2]
    tracker = Tracker(**json.loads(json.dumps(asdict(tracker))))
    assert tracker.update(at(18, 1)) == [3, 0]


def test_someone_unseen_for_five_frames_is_forgotten():
    for gap, person in ((4, 0), (5, 1)):
        tracker = Tracker()
        for sightings in [at(0), *[[]] * gap]:
            tracker.update(sightings)
        assert tracker.update(at(0)) == [person]
