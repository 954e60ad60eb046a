Measured by ``python -m benchmarks optimisation`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Median regret over 5 seeds, after 8 random points and 22 steps
   :header-rows: 1
   :stub-columns: 1

   * -
     - SFR
     - Matérn GP
   * - Branin
     - 0.0799
     - 0.000182
   * - six-hump camel
     - 0.488
     - 0.0698
   * - Hartmann 3
     - 0.303
     - 0.000499
   * - Styblinski-Tang 4
     - 50.3
     - 35
   * - Hartmann 6
     - 0.664
     - 0.116
