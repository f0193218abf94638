"""A listing in a notebook."""

import course_kernels as ck


def test_a_title_stands_above_the_text():
    listing = ck.Source("int a;", title="<tile>.cuh")
    assert repr(listing) == "--- <tile>.cuh ---\nint a;"
    assert "&lt;tile&gt;.cuh" in listing._repr_html_().partition("<pre")[0]
    assert ck.Source("int a;")._repr_html_().startswith("<pre")
