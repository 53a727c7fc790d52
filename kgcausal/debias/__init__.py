"""Deconfounders, and evaluation that allows for how the data came about."""

from kgcausal.debias.als.expomf import ExpoMF as ExpoMF
from kgcausal.debias.als.expomf import SERec as SERec
from kgcausal.debias.als.wmf import WMF as WMF
from kgcausal.debias.cadsi import CaDSI as CaDSI
from kgcausal.debias.denc.model import DENC as DENC
from kgcausal.debias.diagrams import Diagram as Diagram
from kgcausal.debias.hinpolicy import HINpolicy as HINpolicy
from kgcausal.debias.policy_value import policy_value as policy_value
from kgcausal.debias.propensities import Propensities as Propensities
from kgcausal.debias.ranking.backbone import Backbone as Backbone
from kgcausal.debias.ranking.cr import CR as CR
from kgcausal.debias.ranking.decrs import DecRS as DecRS
from kgcausal.debias.ranking.dice import DICE as DICE
from kgcausal.debias.ranking.dlce import DLCE as DLCE
from kgcausal.debias.ranking.hcr import HCR as HCR
from kgcausal.debias.ranking.macr import MACR as MACR
from kgcausal.debias.ranking.pal import PAL as PAL
from kgcausal.debias.ranking.pd import PD as PD
from kgcausal.debias.ranking.pd import PDA as PDA
from kgcausal.debias.ranking.relmf import RelMF as RelMF
from kgcausal.debias.ranking.tide import TIDE as TIDE
from kgcausal.debias.ratings.cause import CausE as CausE
from kgcausal.debias.ratings.doubly_robust import DRJL as DRJL
from kgcausal.debias.ratings.doubly_robust import MRDR as MRDR
from kgcausal.debias.ratings.ips import IPSMF as IPSMF
from kgcausal.debias.ratings.poisson import DeconfoundedMF as DeconfoundedMF

METHODS = (
    *(DENC, CaDSI, HINpolicy),
    *(IPSMF, DRJL, MRDR, DeconfoundedMF, CausE),
    *(WMF, ExpoMF, SERec),
    *(Backbone, RelMF, MACR, DICE, PD, PDA, TIDE, DecRS, PAL, DLCE),
    *(CR, HCR),
)
