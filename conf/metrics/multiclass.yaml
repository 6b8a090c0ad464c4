tasks: [binary, multiclass, multilabel]
monitor: accuracy  # what runs are ranked and searched on
curves: [accuracy]  # logged every epoch; all scores are reported at the end
lower_is_better: [loss, log_loss]
scores:
  accuracy: mlplab.nn.metrics.accuracy
  precision: mlplab.nn.metrics.precision
  recall: mlplab.nn.metrics.recall
  f1: mlplab.nn.metrics.f1
  auroc: mlplab.nn.metrics.auroc
  average_precision: mlplab.nn.metrics.average_precision
  log_loss: mlplab.nn.metrics.log_loss
