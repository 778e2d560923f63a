import cv2
import pytest
from support import require

from hpe_convert.jobs.canthus import detector_is_cached


@pytest.fixture
def detector():
    require(detector_is_cached(), "the detector is not cached: run `hpe-convert model fetch detector`")
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)
