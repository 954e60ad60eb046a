Measured by ``python -m benchmarks images`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

One run on 6,000 training and 1,000 test images. A training step with the INR takes 1.00 times as long as without it (medians of 7 runs).

.. list-table:: Log loss
   :header-rows: 1
   :stub-columns: 1

   * -
     - point estimate
     - INRLaplace
     - INRSWAG
     - INRFlow
     - SFR
     - MC dropout
     - ensemble
     - last-layer Laplace
   * - clean
     - 0.436
     - 0.444
     - 0.443
     - 0.443
     - 0.424
     - 0.444
     - **0.389**
     - 0.452
   * - 15°
     - 1.162
     - 1.176
     - 1.170
     - 1.187
     - 1.188
     - 1.041
     - **0.876**
     - 1.087
   * - 30°
     - 2.084
     - 2.188
     - 2.212
     - 2.219
     - 1.919
     - 1.779
     - **1.761**
     - 1.830
   * - 60°
     - 3.795
     - 3.261
     - 3.202
     - 3.273
     - 3.132
     - 3.132
     - 3.400
     - **3.082**
   * - noise 0.2
     - 1.019
     - 1.099
     - 1.050
     - 1.077
     - 1.013
     - **0.664**
     - 0.716
     - 0.933
   * - noise 0.5
     - 5.054
     - 4.657
     - 4.910
     - 4.881
     - 3.541
     - **2.031**
     - 2.513
     - 2.924

.. list-table:: Expected calibration error
   :header-rows: 1
   :stub-columns: 1

   * -
     - point estimate
     - INRLaplace
     - INRSWAG
     - INRFlow
     - SFR
     - MC dropout
     - ensemble
     - last-layer Laplace
   * - clean
     - 0.034
     - **0.018**
     - 0.021
     - 0.029
     - 0.032
     - 0.050
     - 0.037
     - 0.063
   * - 15°
     - 0.150
     - 0.106
     - 0.110
     - 0.119
     - 0.078
     - 0.080
     - **0.055**
     - 0.076
   * - 30°
     - 0.313
     - 0.297
     - 0.311
     - 0.307
     - 0.196
     - **0.184**
     - 0.219
     - 0.218
   * - 60°
     - 0.477
     - 0.405
     - 0.406
     - 0.411
     - **0.376**
     - 0.390
     - 0.409
     - 0.379
   * - noise 0.2
     - 0.123
     - 0.122
     - 0.114
     - 0.119
     - 0.069
     - 0.069
     - 0.074
     - **0.035**
   * - noise 0.5
     - 0.640
     - 0.574
     - 0.592
     - 0.590
     - 0.454
     - **0.302**
     - 0.413
     - 0.481

.. list-table:: Brier score
   :header-rows: 1
   :stub-columns: 1

   * -
     - point estimate
     - INRLaplace
     - INRSWAG
     - INRFlow
     - SFR
     - MC dropout
     - ensemble
     - last-layer Laplace
   * - clean
     - 0.224
     - 0.224
     - 0.221
     - 0.222
     - 0.210
     - 0.221
     - **0.196**
     - 0.227
   * - 15°
     - 0.585
     - 0.582
     - 0.584
     - 0.587
     - 0.564
     - 0.532
     - **0.473**
     - 0.553
   * - 30°
     - 0.897
     - 0.918
     - 0.934
     - 0.932
     - 0.820
     - 0.806
     - **0.800**
     - 0.825
   * - 60°
     - 1.221
     - 1.135
     - 1.125
     - 1.137
     - **1.070**
     - 1.128
     - 1.136
     - 1.111
   * - noise 0.2
     - 0.489
     - 0.516
     - 0.493
     - 0.504
     - 0.481
     - **0.325**
     - 0.363
     - 0.465
   * - noise 0.5
     - 1.363
     - 1.289
     - 1.312
     - 1.309
     - 1.120
     - **0.902**
     - 1.034
     - 1.140

.. list-table:: Clean images, and handwritten digits as foreign ones
   :header-rows: 1
   :stub-columns: 1

   * -
     - accuracy
     - foreign AUROC
     - seconds
   * - point estimate
     - 0.836
     - 0.892
     - 3
   * - INRLaplace
     - 0.85
     - 0.904
     - 9
   * - INRSWAG
     - 0.848
     - 0.894
     - 9
   * - INRFlow
     - 0.848
     - 0.903
     - 8
   * - SFR
     - 0.861
     - 0.91
     - 6
   * - MC dropout
     - 0.852
     - 0.898
     - 2
   * - ensemble
     - 0.866
     - 0.964
     - 8
   * - last-layer Laplace
     - 0.837
     - 0.907
     - 3
