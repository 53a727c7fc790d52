"""Simulated worlds whose causes are known."""

from kgcausal.datasets.biases import simulate_bubbles as simulate_bubbles
from kgcausal.datasets.biases import simulate_clickbait as simulate_clickbait
from kgcausal.datasets.biases import simulate_fads as simulate_fads
from kgcausal.datasets.biases import simulate_positions as simulate_positions
from kgcausal.datasets.biases import simulate_uplift as simulate_uplift
from kgcausal.datasets.films import PLANTED as PLANTED
from kgcausal.datasets.films import World as World
from kgcausal.datasets.films import simulate_films as simulate_films
from kgcausal.datasets.studies import Drift as Drift
from kgcausal.datasets.studies import simulate_circles as simulate_circles
from kgcausal.datasets.studies import simulate_contexts as simulate_contexts
from kgcausal.datasets.studies import simulate_drift as simulate_drift
from kgcausal.datasets.studies import simulate_slates as simulate_slates
from kgcausal.datasets.tastes import simulate_tastes as simulate_tastes
from kgcausal.datasets.worlds import CONTEXT as CONTEXT
from kgcausal.datasets.worlds import Study as Study
