Measured by ``python -m benchmarks resnet`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: A frozen ResNet-18 on 300 images of 32 × 32
   :header-rows: 1
   :stub-columns: 1

   * -
     - fit, s
     - predict 100, s
     - agreement with the network
     - peak, GB
   * - INRLaplace
     - 79.17
     - 29.08
     - 0.98
     - 1.67
   * - SFR
     - 74.15
     - 21.04
     - 0.99
     - 1.82
