func.func @argmax(%scores: tensor<?x?xf32>) -> tensor<?xi32> {
  %axis = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %best = "tf.ArgMax"(%scores, %axis) : (tensor<?x?xf32>, tensor<i32>) -> tensor<?xi32>
  return %best : tensor<?xi32>
}

func.func @row(%scores: tensor<4xf32>) -> tensor<i32> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %best = "tf.ArgMax"(%scores, %axis) : (tensor<4xf32>, tensor<i32>) -> tensor<i32>
  return %best : tensor<i32>
}

func.func @sample(%logits: tensor<1x3xf32>, %seed: tensor<2xi32>) -> tensor<1x10000xi32> {
  %count = "tf.Const"() {value = dense<10000> : tensor<i32>} : () -> tensor<i32>
  %draws = "tf.StatelessMultinomial"(%logits, %count, %seed) : (tensor<1x3xf32>, tensor<i32>, tensor<2xi32>) -> tensor<1x10000xi32>
  return %draws : tensor<1x10000xi32>
}
