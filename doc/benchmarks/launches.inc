Measured by ``python -m benchmarks launches`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: predict_std on 10,000 rows
   :header-rows: 1
   :stub-columns: 1

   * -
     - synchronisations
     - launches
   * - INRLaplaceRegressor
     - 4
     - 702
   * - INRLaplaceClassifier
     - 3
     - 101
   * - SFRRegressor
     - 8
     - 1,772
   * - SFRClassifier
     - 9
     - 504
