// One of each custom form that the reader knows.
!vec = tensor<4xf32>
#ones = dense<1.0> : tensor<4xf32>
module @forms attributes {mhlo.num_replicas = 1 : i32} {
  func.func public @main(%x: !vec {mhlo.sharding = "{replicated}"}, %m: tensor<4x4xf32>, %i: tensor<i32>) -> (!vec {jax.result_info = "a // b"}) {
    %ones = stablehlo.constant #ones
    %zero = stablehlo.constant {note} dense<0.0> : tensor<f32>
    %sum = stablehlo.add %x, %ones : !vec
    %less = stablehlo.compare LT, %x, %sum, FLOAT : (!vec, !vec) -> tensor<4xi1>
    %pick = stablehlo.select %less, %x, %sum : tensor<4xi1>, !vec
    %half = stablehlo.convert %pick : (!vec) -> tensor<4xbf16>
    %z = stablehlo.complex %x, %x : tensor<4xcomplex<f32>>
    %fft = stablehlo.fft %z, type = FFT, length = [4] : (tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
    %wide = stablehlo.broadcast_in_dim %x, dims = [1] : (!vec) -> tensor<4x4xf32>
    %turned = stablehlo.transpose %wide, dims = [1, 0] : (tensor<4x4xf32>) -> tensor<4x4xf32>
    %dot = stablehlo.dot_general %m, %turned, batching_dims = [0] x [1], contracting_dims = [1] x [0],
        precision = [HIGH, DEFAULT] : (tensor<4x4xf32>, tensor<4x4xf32>) -> !vec
    %product = stablehlo.dot %m, %x : (tensor<4x4xf32>, !vec) -> !vec
    %root = stablehlo.cholesky %m, lower = true : tensor<4x4xf32>
    %part = stablehlo.slice %m [0:4:2, 1:2] : (tensor<4x4xf32>) -> tensor<2x1xf32>
    %window = stablehlo.dynamic_slice %x, %i, sizes = [2] : (!vec, tensor<i32>) -> tensor<2xf32>
    %padded = stablehlo.pad %window, %zero, low = [-1], high = [2], interior = [1] : (tensor<2xf32>, tensor<f32>) -> !vec
    %both = stablehlo.concatenate %x, %x, dim = 0 : (!vec, !vec) -> tensor<8xf32>
    %back = stablehlo.reverse %x, dims = [0] : !vec
    %count = stablehlo.iota dim = 0 : tensor<4xi32>
    %coarse = stablehlo.reduce_precision %x, format = e5m10 : !vec
    %image = stablehlo.reshape %m : (tensor<4x4xf32>) -> tensor<1x4x4xf32>
    %kernel = stablehlo.reshape %x : (!vec) -> tensor<1x4x1xf32>
    %conv = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
        window = {stride = [2], pad = [[1, 1]], reverse = [false]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x4xf32>, tensor<1x4x1xf32>) -> tensor<1x3x1xf32>
    %total = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0] : (!vec, tensor<f32>) -> tensor<f32>
    %most, %where = stablehlo.reduce(%x init: %zero), (%count init: %i) across dimensions = [0]
        : (!vec, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
     reducer(%a: tensor<f32>, %b: tensor<f32>) (%c: tensor<i32>, %d: tensor<i32>) {
      %0 = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %0, %d : tensor<f32>, tensor<i32>
    }
    %loop:2 = stablehlo.while(%n = %where, %v = %x) : tensor<i32>, !vec
     cond {
      %0 = stablehlo.compare GT, %n, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %0 : tensor<i1>
    } do {
      %0 = func.call @"a helper"(%v) : (!vec) -> !vec
      stablehlo.return %i, %0 : tensor<i32>, !vec
    }
    %pair = stablehlo.tuple %x, %i : tuple<!vec, tensor<i32>>
    %second = stablehlo.get_tuple_element %pair[1] : (tuple<!vec, tensor<i32>>) -> tensor<i32>
    %held:2 = stablehlo.optimization_barrier %x, %i : !vec, tensor<i32>
    %token = stablehlo.create_token : !stablehlo.token
    stablehlo.custom_call @check.expect_eq(%x, %held#0) {has_side_effect = true} : (!vec, !vec) -> ()
    %named = stablehlo.composite "my.op" %x {decomposition = @"a helper"} : (!vec) -> !vec
    %erf = chlo.erf %x : !vec -> !vec
    %scaled = chlo.broadcast_multiply %x, %zero : (!vec, tensor<f32>) -> !vec
    %top:2 = chlo.top_k(%x, k = 2) : !vec -> (tensor<2xf32>, tensor<2xi32>)
    %old = mhlo.negate %x : !vec
    %other = "tf.Neg"(%x) <{kept = 1 : i32}> {device = ""} : (!vec) -> !vec
    return %loop#1 : !vec
  }
  func.func private @"a helper"(%x: !vec) -> !vec {
    return %x : !vec
  }
  func.func private @declared(!vec {my.flag}) -> (!vec, !vec)
}
