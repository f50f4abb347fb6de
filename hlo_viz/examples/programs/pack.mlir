func.func @first(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2x2xf32> {
  %packed = "tfl.pack"(%a, %b) {axis = 0 : i32, values_count = 2 : i32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2x2xf32>
  return %packed : tensor<2x2x2xf32>
}

func.func @negative(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>) -> tensor<2x2x2xf32> {
  %packed = "tfl.pack"(%a, %b) {axis = -2 : i32, values_count = 2 : i32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2x2xf32>
  return %packed : tensor<2x2x2xf32>
}
