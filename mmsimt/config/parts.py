"""The parts that a config can name. The built-in ones are found as a plug-in is, so naming one imports nothing."""

from mmsimt_common.plugins import Registry

OBJECTIVES = Registry(
    "objective",
    "mmsimt.objectives",
    "mmsimt.training.objectives.Objective",
    {
        "multi-path": "mmsimt.training.objectives.paths.MultiPathObjective",
        "wait-k": "mmsimt.training.objectives.paths.WaitKObjective",
        "consecutive": "mmsimt.training.objectives.paths.ConsecutiveObjective",
        "lattice": "mmsimt.training.objectives.lattice.LatticeObjective",
        "anticipation": "mmsimt.training.objectives.anticipation.AnticipationObjective",
        "adapt": "mmsimt.training.objectives.adapt.AdaptObjective",
        "rl": "mmsimt.training.objectives.reinforce.ReinforceObjective",
        "meaningful-unit": "mmsimt.training.objectives.units.UnitObjective",
        "segmenter": "mmsimt.training.objectives.sentence_starts.SentenceStartObjective",
        "hmt": "mmsimt.rivals.hmt.objective.HmtObjective",
        "itst": "mmsimt.rivals.itst.objective.ItstObjective",
        "nast": "mmsimt.rivals.nast.objective.NastObjective",
    },
)
ARCHITECTURES = Registry(
    "architecture",
    "mmsimt.architectures",
    "mmsimt.models.network.Network",
    {
        "transformer": "mmsimt.models.transformer.Transformer",
        "gru": "mmsimt.models.gru.ConditionalGru",
        "pretrained": "mmsimt.models.hub.network.PretrainedNetwork",
        "interleaved": "mmsimt.rivals.interleaved.Interleaved",
        "hmt": "mmsimt.rivals.hmt.network.HmtNetwork",
        "itst": "mmsimt.rivals.itst.network.ItstNetwork",
        "nast": "mmsimt.rivals.nast.network.NastNetwork",
    },
)
FUSIONS = Registry(
    "fusion",
    "mmsimt.fusions",
    "mmsimt.models.fusions.Fusion",
    {
        "none": "mmsimt.models.fusions.base.NoFusion",
        "adapter": "mmsimt.models.fusions.adapter.Adapter",
        "prior": "mmsimt.models.fusions.prior.WordPrior",
        "concat": "mmsimt.models.fusions.regions.Concatenation",
        "attention": "mmsimt.models.fusions.regions.StateAttention",
        "encoder": "mmsimt.models.fusions.regions.EncoderAttention",
    },
)
HEADS = Registry(
    "head",
    "mmsimt.heads",
    "mmsimt.models.heads.Head",
    {
        "action": "mmsimt.models.heads.ActionHead",
        "agent": "mmsimt.models.heads.RecurrentAgent",
        "units": "mmsimt.models.heads.UnitTagger",
        "segmenter": "mmsimt.models.heads.SentenceTagger",
    },
)
POLICIES = Registry(
    "policy",
    "mmsimt.policies",
    "mmsimt.policies.Policy",
    {
        "gsimt": "mmsimt.policies.learned.Gsimt",
        "wait-k": "mmsimt.policies.rules.WaitK",
        "adaptive-wait-k": "mmsimt.policies.rules.AdaptiveWaitK",
        "rl": "mmsimt.policies.learned.Reinforced",
        "meaningful-unit": "mmsimt.policies.learned.MeaningfulUnit",
        "wait-if-diff": "mmsimt.policies.rules.WaitIfDiff",
        "wait-if-worse": "mmsimt.policies.rules.WaitIfWorse",
        "align-att": "mmsimt.policies.offline.AlignAtt",
        "local-agreement": "mmsimt.policies.offline.LocalAgreement",
        "consecutive": "mmsimt.policies.rules.Consecutive",
        "hmt": "mmsimt.rivals.hmt.policy.Hmt",
        "itst": "mmsimt.rivals.itst.policy.Itst",
        "nast": "mmsimt.rivals.nast.policy.Nast",
    },
)
METRICS = Registry(
    "metric",
    "mmsimt.metrics",
    "mmsimt.evaluation.metrics.Metric",
    {
        "chrf++": "mmsimt.evaluation.metrics.surface.ChrfPlusPlus",
        "ter": "mmsimt.evaluation.metrics.surface.Ter",
        "meteor": "mmsimt.evaluation.metrics.meteor.Meteor",
        "comet": "mmsimt.evaluation.metrics.comet.Comet",
        "anticipation": "mmsimt.evaluation.metrics.aligned.Anticipation",
        "hallucination": "mmsimt.evaluation.metrics.aligned.Hallucination",
    },
)
