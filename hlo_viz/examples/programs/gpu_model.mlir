func.func @main(%x: tensor<2x3xf32>, %target: tensor<2x2xf32>, %mean: tensor<2xf32>) -> tensor<2x2x2xf32> {
  %weights = "tfl.pseudo_const"() {value = dense<[[1.0, 0.0, -1.0], [0.5, 0.5, 0.5], [0.0, 2.0, 0.0], [-1.0, 1.0, 1.0]]> : tensor<4x3xf32>} : () -> tensor<4x3xf32>
  %no_bias = "tfl.no_value"() {value} : () -> none
  %hidden = "tfl.fully_connected"(%x, %weights, %no_bias) {fused_activation_function = "RELU", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<2x3xf32>, tensor<4x3xf32>, none) -> tensor<2x4xf32>
  %axis = "tfl.pseudo_const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %halves:2 = "tfl.split"(%axis, %hidden) {num_splits = 2 : i32} : (tensor<i32>, tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  %error = "tfl.squared_difference"(%halves#0, %target) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %spread = "tfl.squared_difference"(%halves#1, %mean) : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %sizes = "tfl.pseudo_const"() {value = dense<[1, -1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %columns:2 = "tfl.split_v"(%error, %sizes, %axis) {num_splits = 2 : i32} : (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>) -> (tensor<2x1xf32>, tensor<2x1xf32>)
  %swapped = "tfl.concatenation"(%columns#1, %columns#0) {axis = 1 : i32, fused_activation_function = "NONE"} : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  %both = "tfl.pack"(%swapped, %spread) {axis = 0 : i32, values_count = 2 : i32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2x2xf32>
  return %both : tensor<2x2x2xf32>
}
