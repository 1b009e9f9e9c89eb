import msgspec
import numpy as np
import pytest

from qsp_stream.core.kernels.records import fields
from qsp_stream.errors import StateError
from qsp_stream.storage.components import copy_into, pack, unpack


def stored_clock():
    return pack("clock", np.array([(1.5, 2.5, 7, [1, 2])], fields("a dropped", "b", pair=("<f4", (2,)))))


def test_fields_are_found_by_name_and_new_ones_start_at_zero():
    target = np.zeros(1, fields("added b", pair=("<f8", (2,)), a="<f4"))
    copy_into(target, unpack("clock", stored_clock()))
    assert [target[name][0].tolist() for name in target.dtype.names] == [0, 7, [1, 2], 1.5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 99}, "newer 'clock'"), ({"data": b"x"}, "corrupt"), ({"layout": '"O"'}, "corrupt")],
)
def test_what_cannot_be_read_is_refused(change, cause):
    with pytest.raises(StateError, match=cause):
        unpack("clock", msgspec.structs.replace(stored_clock(), **change))
