func.func @static(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = "tf.LeakyRelu"(%x) {alpha = 0.2 : f32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

func.func @dynamic(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %y = "tf.LeakyRelu"(%x) {alpha = 0.2 : f32} : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}

func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = "tf.LeakyRelu"(%x) {alpha = 0.2 : f32} : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

func.func @gradient(%g: tensor<?xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %dx = "tf.LeakyReluGrad"(%g, %x) {alpha = 0.2 : f32} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return %dx : tensor<?xf32>
}
