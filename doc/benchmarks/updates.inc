Measured by ``python -m benchmarks updates --data DIRECTORY`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Mean log loss or squared error
   :header-rows: 1
   :stub-columns: 1

   * -
     - before
     - updated
     - refitted
     - gain recovered
     - update, s
     - refit, s
     - splits
   * - vehicle
     - 0.651
     - 0.367
     - 0.326
     - 87%
     - 0.19
     - 0.52
     - 10
   * - digits
     - 0.572
     - 0.0779
     - 0.0506
     - 95%
     - 0.79
     - 1.18
     - 3
   * - satellite
     - 1.41
     - 0.255
     - 0.202
     - 96%
     - 1.64
     - 2.68
     - 3
   * - energy
     - 210
     - 0.174
     - 0.136
     - 100%
     - 0.52
     - 0.95
     - 10
   * - concrete
     - 42.4
     - 21.4
     - 16.9
     - 83%
     - 0.55
     - 1.05
     - 10
   * - kin8nm
     - 0.00613
     - 0.0044
     - 0.00381
     - 74%
     - 1.33
     - 4.44
     - 3
   * - power
     - 19.4
     - 12.7
     - 11
     - 79%
     - 2.12
     - 4.50
     - 3
