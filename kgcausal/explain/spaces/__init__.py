"""The kinds of explanation. Each is one file: its edits, how they are searched, and its words."""

from kgcausal.explain.spaces.attribute import AttributeSpace
from kgcausal.explain.spaces.history import HistorySpace
from kgcausal.explain.spaces.modality import ModalitySpace
from kgcausal.explain.spaces.space import Space as Space
from kgcausal.explain.spaces.swap import SwapSpace

# In the order in which `auto` tries them.
SPACES: tuple[type[Space], ...] = (AttributeSpace, ModalitySpace, HistorySpace, SwapSpace)
