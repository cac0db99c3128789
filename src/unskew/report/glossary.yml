# One plain line for each method and metric, which a report shows where the name appears.

methods:
  auto: a blend of several models, weighted by how well each predicts held-out rows
  # Logs
  frequent: recommends what each user has picked most often, and then what is popular
  popular: recommends to everyone what is most often liked
  ease: predicts each item from the others that a user has, by ridge regression
  als: a vector for each user and item, fitted to what was picked by alternating least squares
  graph: spreads a user's picks over the graph of users and items, to the items nearest them
  next-item: predicts each pick from the user's picks just before it
  bayes: a Bayesian factor model that also learns from what each user chose to see
  naive: a factor model that is trained on the log alone
  uniform: a factor model of the random sample alone
  pooled: a factor model of the log and the random sample together, unweighted
  eib: treats each pair that is not in the log as if it had the average label
  ips: inverse propensity scoring, which counts a row more, the less likely it was to be logged
  snips: ips, with its weights scaled to a fixed total
  dr: "doubly robust: guesses each unlogged label, and corrects the guesses with reweighted rows"
  dr-jl: doubly robust, with the guesses of unlogged labels learned along with the model
  mrdr: doubly robust, with guesses that are trained to make the correction less noisy
  stable-dr: doubly robust, with weights adjusted so that rare rows cannot dominate
  rd-ips: reweights the log, and guards against weights that are wrong by a set factor
  rd-dr: doubly robust, and guards against weights that are wrong by a set factor
  esmm: learns what is logged and what is liked together, over all pairs
  multi-ips: reweights the log, with one model for what is logged and what is liked
  multi-dr: doubly robust, with one model for what is logged and what is liked
  escm2-ips: learns what is logged and what is liked together, and reweights the log
  escm2-dr: learns what is logged and what is liked together, with a doubly robust loss
  cause: fits the log and the random sample apart, and pulls the two models together
  kd-label: learns from the log, and from a model of the random sample as its teacher
  autodebias: learns a weight for each logged row from how it helps on the random sample
  bal-ips: reweights the log until its error matches the random sample's
  bal-dr: doubly robust, with weights that make its error match the random sample's
  res-ips: reweights the log, and corrects the weights with the random sample
  res-dr: doubly robust, with weights and guesses that the random sample corrects
  res-ips-plus: reweights the log, with a correction by label that the random sample sets
  res-dr-plus: doubly robust, with a correction by label that the random sample sets
  given: your own model's scores, calibrated on the random sample
  corrected: learns from the random sample, with the log and any scores of yours as its inputs
  offsets: the mean rating, plus an offset for the user and one for the item, rescaled to any random sample
  autorec-item: a network that rebuilds an item's ratings from those that it has
  autorec-user: a network that rebuilds a user's ratings from those that they gave
  cf-nade-item: a network that predicts the chance of each rating from the item's other ratings
  cf-nade-user: a network that predicts the chance of each rating from the user's other ratings
  cf-uica: a network that predicts a rating from both the user's and the item's other ratings
  # Tables and series
  zero: a small network that reads each gap as zero
  batchnorm: a small network with batch normalisation that reads each gap as zero
  layernorm: a small network with layer normalisation that reads each gap as zero
  dropout: a small network with dropout that reads each gap as zero
  dropout-sn: a small network whose dropout rescales each row by the units that it really kept
  mean: a small network that reads each gap as its column's mean
  median: a small network that reads each gap as its column's median
  mean-indicator: a small network that reads each gap as its column's mean, with a flag for it
  knn: a small network, with gaps filled from the five most similar rows
  mice: a small network, with gaps filled by regressing each column on the others
  softimpute: a small network, with gaps filled by a low-rank fit of the table
  gain: a small network, with gaps filled by a second network that is trained against a critic
  logistic: logistic regression, with each gap filled by its column's mean and flagged
  boosting: gradient-boosted trees, which handle gaps themselves
  lstm: a recurrent network that reads the events in order, with zeros for gaps
  made: a network that gives each row a probability, one column at a time
  made-sn: the same as made, with each unit's input rescaled by its number of connections
  # Counts
  none: leaves the values as they are, after library-size normalisation
  neighbours: gives each cell the mean of the cells that are most like it
  pca: rebuilds each cell from its principal components, with the weak ones faded out
  gene-mean: gives every cell each gene's mean
  low-rank: rebuilds each cell from a few patterns of expression that cells share
  autoimpute: a one-layer network that rebuilds a cell from its detected genes
  autoimpute-scaled: the same as autoimpute, with all inputs shrunk by one constant, as a control

# Where a name has the same idea in another kind of data, in other words.
methods_by_task:
  table:
    naive: a model of the table as it is, with no correction
    uniform: a model of the random sample alone
    pooled: a model of the table and the random sample together, with no correction
    ips: a model of the table, weighted so that its columns match the random sample's
    corrected: a model of the table and any scores of yours, corrected by the random sample

normalised: after Sparsity Normalization rescales each row by how many values it has
unknown: a method that another package provides

# A name that ends in a cutoff, such as ndcg_5, goes by its stem, and {k} is the cutoff.
metrics:
  auc: the chance that a positive row scores above a negative one; guessing gives 0.5
  user_auc: the chance that a user's positive item scores above a negative one; guessing gives 0.5
  accuracy: the share of cases whose likeliest class is the true one
  auprc: the share of high scorers that are positive, averaged over all thresholds
  ndcg: how near the top of a list of {k} a user's positive test items are, from 0 to 1
  recall: the share of a user's positive test items that reach the top {k} of their test items
  catalogue_ndcg: how near the top of a list of {k} from the whole catalogue a user's test items are
  repeat_ndcg: catalogue NDCG@{k}, counting only the test items that the user had before
  repeat_recall: the share of a user's repeated test items that reach the top {k}
  new_ndcg: catalogue NDCG@{k}, counting only the test items that are new to the user
  new_recall: the share of a user's new test items that reach the top {k}
  catalogue_recall: the share of a user's test items that reach the top {k} of the whole catalogue
  log_loss: how far the predicted probabilities are from what happened; sure mistakes cost most
  brier: the mean squared gap between the predicted probability and what happened
  true_mse: the mean squared gap between the predicted probability and the simulator's true one
  rmse: the typical size of an error, in the units of what is predicted
  nll: how improbable the model finds a test row, in nats
