"""The kinds of explanation. Each is one file: its edits, how they are searched, and its words."""

from kgcausal.explain.spaces.attribute import AttributeSpace
from kgcausal.explain.spaces.history import HistorySpace as HistorySpace
from kgcausal.explain.spaces.modality import ModalitySpace
from kgcausal.explain.spaces.space import Space as Space
from kgcausal.explain.spaces.swap import SwapSpace
from kgcausal.explain.spaces.taste import TasteSpace

Kinds = tuple[type[Space], ...]

# In the order in which `auto` tries them.
WHY: Kinds = (TasteSpace, HistorySpace, AttributeSpace, ModalitySpace)
WHY_NOT: Kinds = (AttributeSpace, HistorySpace)
SPACES: Kinds = (*WHY, SwapSpace)
