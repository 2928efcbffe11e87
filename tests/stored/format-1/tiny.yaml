data: {source: en, target: de, vocabulary: 60, train: {source: t.en, target: t.de}, valid: {source: t.en, target: t.de}}
model: {width: 8, feed_forward: 8, heads: 2, encoder_layers: 1, target_layers: 1, joiner_layers: 1, dropout: 0}
training: {epochs: 150, validate_every: 150, warmup: 5, learning_rate: 0.03, precision: float32, objective: consecutive}
systems: {tiny: {}}
