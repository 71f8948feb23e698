"""Renamings that follow one another."""

from bisect_nn.graph.ir.renaming import Renaming


def test_a_name_that_is_given_again_no_longer_leads_to_the_tensor_that_had_it():
    first = Renaming({"kept": "t_0", "removed": "out_0"})
    both = first.then(Renaming({"t_0": "out_0"}))
    assert both.tensors == {"kept": "out_0"}
    assert both.backwards().tensors == {"out_0": "kept"}
