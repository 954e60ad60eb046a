Measured by ``python -m benchmarks pretrained`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Log loss with facebook/dinov2-small on 1,000 training and 300 test images, one run
   :header-rows: 1
   :stub-columns: 1

   * -
     - clean
     - 30°
     - noise 0.2
     - foreign AUROC
     - fit, s
   * - INRLaplace, backbone in module
     - 0.833
     - 2.37
     - 1.86
     - 0.781
     - 76.5
   * - SFR, backbone in module
     - 0.781
     - 2.5
     - 2.23
     - 0.783
     - 69.9
   * - INRLaplace, in a Pipeline
     - 0.543
     - 2.52
     - 2.28
     - 0.997
     - 8.87
   * - SFR, in a Pipeline
     - 0.537
     - 2.6
     - 2.25
     - 0.996
     - 9.34
   * - logistic regression, in a Pipeline
     - 0.519
     - 3.03
     - 4.39
     - 0.788
     - 9.45
