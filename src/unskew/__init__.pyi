# The public names. Type checkers read this file, and lazy_loader imports from it on first use.

from . import nn as nn
from .api.checking import check as check
from .api.comparison import Compared as Compared
from .api.comparison import compare as compare
from .api.evaluation import evaluate as evaluate
from .api.examples import example as example
from .api.inference import estimate as estimate
from .api.inference import impute as impute
from .api.models import audit_sparsity as audit_sparsity
from .api.models import fit as fit
from .api.models import load as load
from .api.planning import plan as plan
from .api.valuation import value as value
from .api.weighting import weights as weights
from .core.audit import Audit as Audit
from .core.model import Model as Model
from .core.reader import Account as Account
from .errors import ConfigError as ConfigError
from .errors import DataError as DataError
from .errors import TrainingError as TrainingError
from .errors import UnskewError as UnskewError
from .estimators import TableClassifier as TableClassifier
from .estimators import TableRegressor as TableRegressor
from .io.file import File as File
from .nn import SparsityDropout as SparsityDropout
from .nn import SparsityNorm as SparsityNorm
from .nn.normalizer import SparsityNormalizer as SparsityNormalizer
from .results.evaluation import Evaluation as Evaluation
from .results.imputed import Imputed as Imputed
from .results.population import Population as Population
from .results.regression import Regression as Regression
from .results.sample_plan import SamplePlan as SamplePlan
from .results.validation import Validation as Validation
from .results.valuation import Valuation as Valuation
from .stats.estimate import Estimate as Estimate

__version__: str
